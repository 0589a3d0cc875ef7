//! Floors under the shipped parsers' scores, on a small fixed set.

use serde_json::Value;

use crate::support::{figures, fixture, rhetor, succeeds};

/// The floors lie a few nodes under the measured scores, since rounding differs between CPUs.
fn assert_floors(parser: &str, floors: [f64; 4]) {
    let mut eval = rhetor(&[
        "eval",
        "parser",
        "--data=.",
        "--recipe=recipe.toml",
        "--trees-only",
        "--parser",
        parser,
    ]);
    let figures = figures(eval.current_dir(fixture("floor")));
    for (column, floor) in ["Segmentation", "Full", "Sense", "Signals"].into_iter().zip(floors) {
        assert!(figures[column] >= floor, "{column} is under {floor} in {figures:?}");
    }
}

#[test]
fn the_bundled_parser_keeps_its_scores() {
    assert_floors("bundled", [95.0, 76.0, 74.0, 90.0]);
}

#[test]
fn the_open_parser_keeps_its_scores() {
    assert_floors("open", [93.0, 74.0, 72.0, 90.0]);
}

#[test]
fn the_large_parser_keeps_its_scores() {
    assert_floors(
        concat!(env!("CARGO_MANIFEST_DIR"), "/weights/large.safetensors"),
        [95.0, 72.0, 72.0, 90.0],
    );
}

#[test]
fn a_sense_names_the_satellite_whichever_side_that_is() {
    for (text, cause_is_first) in [
        ("The pipe froze, so the cellar flooded.", true),
        ("Because the pipe froze, the cellar flooded.", true),
        ("The cellar flooded because the pipe froze.", false),
        ("The pipe froze. As a result, the cellar flooded.", true),
    ] {
        let tree: Value =
            serde_json::from_str(&succeeds(&mut rhetor(&["parse", "--text", text]))).unwrap();
        let node = &tree["nodes"][0];
        let is_cause = (node["relation"] == "Cause_SN") == cause_is_first;
        assert_eq!(
            node["sense"],
            if is_cause { "causal-cause" } else { "causal-result" },
            "{text}"
        );
    }
}
