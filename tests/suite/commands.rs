//! `rhetor complete` and `rhetor eval steering`, settings, and models that cannot be loaded.

use std::path::Path;

use serde_json::Value;

use crate::support::*;

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let settings = format!(
        "\u{feff}version = 1\r\nmodel = {:?}\r\nMax-Tokens = 2\r\nport = 9\r\n",
        *TINY_MODEL
    );
    let file = write(&scratch("settings"), "rhetor.toml", settings);
    let tokens = |flags: &[&str], variables: &[(&str, &str)]| {
        let reply = succeeds(
            rhetor(&["complete", "It rained,", "--json", "--strategy=paper"])
                .args(flags)
                .envs(variables.iter().copied()),
        );
        serde_json::from_str::<Value>(&reply).unwrap()["usage"]["completion_tokens"]
            .as_u64()
            .unwrap()
    };
    assert_eq!(tokens(&["--config", &file], &[]), 2);
    assert_eq!(tokens(&[], &[("RHETOR_CONFIG", &file), ("RHETOR_MAX_TOKENS", "1")]), 1);
    assert_eq!(tokens(&["--config", &file, "--max-tokens=3"], &[("RHETOR_MAX_TOKENS", "1")]), 3);
}

#[test]
fn a_faulty_settings_file_is_named_with_its_fault() {
    let folder = scratch("faulty-settings");
    for (content, fault) in [
        ("prot = 1", "prot"),
        ("port = \"many\"", "--port"),
        ("version = 2", "upgrade"),
        ("port = ", "line 1"),
    ] {
        fails(
            &mut rhetor(&["openapi", "--config", &write(&folder, "bad.toml", content)]),
            &["bad.toml", fault],
        );
    }
}

#[test]
fn steering_is_scored_from_a_prompt_file() {
    let folder = scratch("steering");
    let prompts = write(
        &folder,
        "prompts.txt",
        "\u{feff}It rained all day long.\r\n\r\nWe left in the morning\r\n",
    );
    let mut command = rhetor(&[
        "eval",
        "steering",
        "--prompts",
        &prompts,
        "--model",
        &TINY_MODEL,
        "--max-tokens=3",
        "--top-k=5",
        "--strategy=paper",
        "--judge=bundled",
    ]);
    let table = succeeds(
        command
            .args(["-r", "joint,Cause_NS", "--completions=out.jsonl", "--plot=steps.svg"])
            .current_dir(&folder),
    );
    let lines = std::fs::read_to_string(folder.join("out.jsonl")).unwrap();
    let outcomes: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        outcomes.iter().map(|outcome| &outcome["prompt"]).eq([
            ["It rained all day long,"; 3],
            ["We left in the morning,"; 3]
        ]
        .as_flattened())
    );
    let correct =
        25.0 * outcomes.iter().filter(|outcome| outcome["satisfied"] == true).count() as f64;
    let row = table.lines().find(|line| line.contains("All relations")).unwrap();
    assert_eq!(row.split('|').nth(2).unwrap().trim(), format!("{correct:.1}"));
    // The judge is the steering parser here, so it finds the class wherever the relation holds.
    assert!(
        outcomes
            .iter()
            .all(|outcome| outcome["satisfied"] != true || outcome["judge_agrees"] == true)
    );
    let plot = std::fs::read_to_string(folder.join("steps.svg")).unwrap();
    let bars = roxmltree::Document::parse(&plot)
        .unwrap()
        .descendants()
        .filter(|node| node.has_tag_name("title"))
        .count();
    assert_eq!(bars, 3);
    // A random model guesses among all 49,152 tokens.
    assert!(
        outcomes
            .iter()
            .all(|outcome| (1e4..1e6).contains(&outcome["perplexity"].as_f64().unwrap()))
    );
}

#[test]
fn published_completions_and_varied_settings_are_scored() {
    let folder = scratch("published");
    let published = "Prompt: We stayed in, \nNo specified relation: and\nCause_NS:  because it  snowed.\nCondition_NS: and\n=====\n";
    let eval = |flags: &[&str]| {
        succeeds(
            rhetor(&["eval", "steering", "--model", &TINY_MODEL, "--max-tokens=2"]).args(flags),
        )
        .replace(' ', "")
    };
    let table = eval(&["--published", &write(&folder, "published.txt", published)]);
    assert!(
        table.contains("|Cause_NS|100.0|-|100.0|3.0|")
            && table.contains("|Allrelations|50.0|-|50.0|2.0|"),
        "{table}"
    );
    let prompts = write(&folder, "prompts.txt", "It rained");
    let table = eval(&[
        "--prompts",
        &prompts,
        "-r",
        "joint",
        "--top-k=2",
        "--vary=alpha=0,1",
        "--vary=strategy=paper",
    ]);
    assert!(table.lines().skip(2).map(|row| row.split('|').nth(1).unwrap()).eq([
        "alpha0",
        "alpha1",
        "strategypaper"
    ]));
}

#[test]
fn a_missing_or_damaged_model_stops_start_up_and_names_the_file() {
    let original = |name: &str| std::fs::read(Path::new(&*TINY_MODEL).join(name)).unwrap();
    let weights = original("model.safetensors");
    let mut poisoned = weights.clone();
    poisoned[weights.len() - 4..].copy_from_slice(&f32::NAN.to_le_bytes());
    let other_kind = llama_json().to_string().replace("llama", "mamba").into_bytes();
    let faults = [
        ("model.safetensors", None, "has no"),
        ("model.safetensors", Some(weights[..weights.len() / 2].to_vec()), "damaged"),
        ("model.safetensors", Some(poisoned), "not finite"),
        ("tokenizer.json", Some(b"{".to_vec()), "cannot read"),
        ("config.json", Some(other_kind), "mamba"),
    ];
    for (file, content, fault) in faults {
        let folder = scratch("damaged");
        for name in ["config.json", "tokenizer.json", "model.safetensors"] {
            if let Some(content) = if name == file { content.clone() } else { Some(original(name)) }
            {
                write(&folder, name, content);
            }
        }
        fails(
            &mut rhetor(&["serve", "--port=0", "--model", folder.to_str().unwrap()]),
            &[file, fault],
        );
    }
    fails(
        &mut rhetor(&["serve", "--port=0", "--parser=absent.safetensors"]),
        &["absent.safetensors"],
    );
    fails(
        &mut rhetor(&[
            "serve",
            "--port=0",
            "--parser",
            &format!("{}/model.safetensors", *TINY_MODEL),
        ]),
        &["model.safetensors", "not a parser"],
    );
}

#[test]
fn a_gpu_that_cannot_be_had_is_an_error() {
    fails(
        rhetor(&["parse", "--text=Hello", "--device=cuda"]).env("CUDA_VISIBLE_DEVICES", ""),
        &["CUDA"],
    );
}
