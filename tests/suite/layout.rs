//! The source keeps to the layers that docs/development.md gives.

use std::path::Path;

use walkdir::WalkDir;

/// Lowest first. A module may use only earlier ones.
const LAYERS: [&str; 14] = [
    "ops", "text", "rst", "punct", "models", "decode", "engine", "tasks", "corpus", "eval",
    "train", "server", "python", "cli",
];

#[test]
fn a_module_uses_only_lower_ones_and_the_lowest_know_no_interface() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (height, layer) in LAYERS.into_iter().enumerate() {
        let higher = LAYERS[height + 1..].iter().map(|name| format!("crate::{name}"));
        let is_interface = ["tasks", "server", "cli"].contains(&layer);
        let interfaces = ["clap", "utoipa", "axum"].into_iter().filter(|_| !is_interface);
        let barred: Vec<String> =
            higher.chain(interfaces.map(|name| format!("{name}::"))).collect();
        for entry in WalkDir::new(source.join(layer)) {
            let path = entry.unwrap().into_path();
            if path.extension().is_some_and(|end| end == "rs") {
                let text = std::fs::read_to_string(&path).unwrap();
                assert_eq!(barred.iter().find(|name| text.contains(*name)), None, "{path:?}");
            }
        }
    }
}
