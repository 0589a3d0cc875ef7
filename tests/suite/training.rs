//! `rhetor train` and `rhetor eval parser`, on a made-up treebank and a small random encoder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rand::prelude::*;
use rhetor::corpus::{Recipe, Split};
use rhetor::rst::write::Format;
use rhetor::rst::{Node, Tree};
use serde_json::{Value, json};

use crate::support::*;

/// Sentences of two EDUs, whose connective gives their relation, in a right-branching list.
fn document(seed: u64) -> Tree {
    let mut random = seeded(seed);
    let mut tree = Tree::default();
    let count = 2 * random.random_range(2..5);
    for first in (0..count).step_by(2) {
        let (word, label) =
            *[("because", "cause_NS"), ("but", "contrast_NN")].choose(&mut random).unwrap();
        let mut clause =
            || *["we ran", "it was very cold", "they left the house"].choose(&mut random).unwrap();
        tree.push_edu(" ", &format!("{},", clause()));
        tree.push_edu(" ", &format!("{word} {}.", clause()));
        let node = |left, right, label: &str| Node::new(left, right, label.parse().unwrap());
        tree.nodes.extend(
            (first + 2 < count).then(|| node(first..first + 2, first + 2..count, "list_NN")),
        );
        tree.nodes.push(node(first..first + 1, first + 1..first + 2, label));
    }
    tree
}

static DATA: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = scratch("treebank");
    for seed in 0..60 {
        let split = ["train", "train", "train", "train", "dev", "test"][seed as usize % 6];
        let (format, extension) = [
            (Format::Rs3, "rs3"),
            (Format::Dis, "dis"),
            (Format::Rs3, "RS4"),
            (Format::Dis, "dis"),
            (Format::Rs3, "rs3"),
        ][seed as usize % 5];
        write(
            &folder,
            &format!("trees/{split}/{seed}.{extension}"),
            format!("\u{feff}{}", format.write(&document(seed)).replace('\n', "\r\n")),
        );
    }
    let recipe = format!(
        "[architecture]\nencoder = {:?}\nadapter_rank = 4\nlabel_size = 16\n\
         [training]\nepochs = 2\nadapter_rate = 1e-2\nhead_rate = 1e-2\nwarmup_steps = 5\nmin_label_count = 1\nstep_tokens = 1\ndropout = 0.05\n\
         [pairs]\nper_step = 8\n[[corpus]]\ntrees = \"trees\"\n",
        *TINY_ENCODER
    );
    write(&folder, "recipe.toml", recipe);
    folder
});

fn on_data(arguments: &[&str]) -> Command {
    let mut command = in_data(arguments);
    command.arg("--recipe=recipe.toml");
    command
}

pub static TINY_PARSER: LazyLock<String> = LazyLock::new(|| {
    succeeds(&mut on_data(&["train", "--output=whole.safetensors"]));
    DATA.join("whole.safetensors").display().to_string()
});

#[track_caller]
fn assert_learned(parser: &str) {
    let figures = figures(&mut on_data(&["eval", "parser", "--parser", parser]));
    for column in ["Segmentation", "Span", "Nuclearity", "Relation", "Full", "Pairs", "Incremental"]
    {
        assert!(figures[column] > 90.0, "{figures:?}");
    }
    assert!(figures["Calibration"] < 10.0, "{figures:?}");
}

#[test]
fn a_parser_learns_edus_trees_and_pairs() {
    assert_learned(&TINY_PARSER);
    fails(&mut on_data(&["train", "--output", &TINY_PARSER]), &["exists"]);
}

#[test]
fn the_gpu_code_trains_too() {
    succeeds(&mut on_data(&["train", "--output=plain.safetensors", "--kernels=candle"]));
    assert_learned("plain.safetensors");
}

#[test]
fn the_mean_of_a_parser_and_its_refinement_has_learned_too() {
    let recipe = std::fs::read_to_string(DATA.join("recipe.toml")).unwrap();
    let recipe = recipe
        .replace("[pairs]", "[pairs]\ndistillation = 1.0\nfavour = { Cause_NS = 2 }")
        .replace("1e-2", "1e-3");
    let mut refine = rhetor(&[
        "train",
        "--data=.",
        "--output=refined.safetensors",
        "--start",
        &TINY_PARSER,
        "--recipe",
    ]);
    let log = refine
        .arg(write(&DATA, "refine.toml", recipe))
        .current_dir(&*DATA)
        .output()
        .unwrap()
        .stderr;
    assert!(String::from_utf8_lossy(&log).contains("distillation 0."));
    succeeds(&mut on_data(&[
        "train",
        "--average",
        "--output=mean.safetensors",
        "--start=refined.safetensors",
        "--start",
        &TINY_PARSER,
    ]));
    let weights = |file: &str| {
        let tensors =
            candle_core::safetensors::load(DATA.join(file), &candle_core::Device::Cpu).unwrap();
        values(&tensors["paragraph_marks"])
    };
    let halfway = weights("refined.safetensors")
        .into_iter()
        .zip(weights(&TINY_PARSER))
        .map(|(a, b)| (a + b) / 2.0);
    assert!(halfway.eq(weights("mean.safetensors")));
    assert_learned("mean.safetensors");
}

#[test]
fn plans_are_cut_from_a_treebank_and_written() {
    let flags = [
        "eval",
        "compose",
        "--count=2",
        "--max-tokens=2",
        "--top-k=2",
        "--model",
        &TINY_MODEL,
        "--parser",
        &TINY_PARSER,
    ];
    let table = succeeds(on_data(&flags).arg("--passages=passages.jsonl")).replace(' ', "");
    let passages = std::fs::read_to_string(DATA.join("passages.jsonl")).unwrap();
    let nodes = passages.matches("\"satisfied\"").count();
    let held = passages.matches("\"satisfied\":true").count();
    assert!(
        table.contains(&format!("|All|2|{nodes}|{:.1}|", 100.0 * held as f64 / nodes as f64)),
        "{table}"
    );
}

#[test]
fn a_resumed_run_gives_the_same_bytes_on_any_number_of_threads() {
    succeeds(&mut on_data(&[
        "train",
        "--output=parts.safetensors",
        "--stop-after=33",
        "--threads=1",
    ]));
    fails(&mut on_data(&["train", "--output=parts.safetensors"]), &["--resume"]);
    succeeds(&mut on_data(&["train", "--output=parts.safetensors", "--resume", "--threads=3"]));
    assert!(
        std::fs::read(DATA.join("parts.safetensors")).unwrap()
            == std::fs::read(&*TINY_PARSER).unwrap()
    );
}

/// The recipe with each `old` replaced by its `new`, as a flag.
fn recipe_with(name: &str, changes: &[(&str, &str)]) -> String {
    let recipe = std::fs::read_to_string(DATA.join("recipe.toml")).unwrap();
    let recipe = changes.iter().fold(recipe, |recipe, (old, new)| recipe.replace(old, new));
    format!("--recipe={}", write(&DATA, name, recipe))
}

fn in_data(arguments: &[&str]) -> Command {
    let mut command = rhetor(arguments);
    command.arg("--data=.").current_dir(&*DATA);
    command
}

#[test]
fn a_parser_learns_from_a_teacher_and_unlabelled_text_alone() {
    let record = |seed| json!({"id": seed, "text": document(seed).text}).to_string() + "\r\n";
    write(&DATA, "text/a.jsonl", (100..170).map(record).collect::<String>());
    write(&DATA, "text/deep/b.TXT", format!("\u{feff}{}", document(1).text));
    write(&DATA, "text/c.md", format!("> {}", document(2).text));
    let recipe = recipe_with("teach.toml", &[("trees = \"trees\"", "text = \"text\"")]);
    let train = || in_data(&["train", "--output=taught.safetensors", &recipe]);
    fails(&mut train(), &["needs a --teacher"]);
    succeeds(train().args(["--teacher", &TINY_PARSER]));
    let figures = figures(&mut on_data(&["eval", "parser", "--parser=taught.safetensors"]));
    assert!(figures["Segmentation"] > 90.0 && figures["Full"] > 90.0, "{figures:?}");
    fails(
        &mut on_data(&["train", "--output=untaught.safetensors", "--teacher", &TINY_PARSER]),
        &["`text`"],
    );
}

/// A document's `.rs4`, in which the first verb settles a cause's sense and each connective is a signal.
fn detailed(seed: u64) -> String {
    let mut tree = document(seed);
    let mut signals = String::new();
    for (edu, bytes) in tree.edus.iter().enumerate().skip(1).step_by(2) {
        let word = tree.text[..bytes.start].split_whitespace().count() + 1;
        signals += &format!("<signal source='{}' type='dm' tokens='{word}'/>", edu + 1);
        let node = tree.nodes.iter_mut().find(|node| node.right == (edu..edu + 1)).unwrap();
        if node.label.class == "cause" && tree.text[bytes.clone()].contains("cold") {
            node.label.class = "result".to_owned();
        }
    }
    Format::Rs3.write(&tree).replace("</body>", &format!("<signals>{signals}</signals></body>"))
}

#[test]
fn senses_and_signals_are_learned_with_the_rest_or_added_to_a_parser() {
    for seed in 0..72 {
        let split = ["train", "train", "train", "train", "dev", "test"][seed as usize % 6];
        write(&DATA, &format!("detailed/{split}/{seed}.rs4"), detailed(seed));
    }
    let corpus = ("trees = \"trees\"", "trees = \"detailed\"\nsenses = true\nsignals = [\"dm\"]");
    let upper = ("adapter_rank", "frozen_layers = 1\nadapter_rank");
    let recipe = recipe_with("detailed.toml", &[corpus, upper, ("epochs = 2", "epochs = 4")]);
    succeeds(&mut in_data(&["train", "--output=detailed.safetensors", &recipe]));
    let scores =
        |parser: &str| figures(&mut in_data(&["eval", "parser", "--parser", parser, &recipe]));
    let whole = scores("detailed.safetensors");
    assert!(whole["Sense"] > 90.0 && whole["Signals"] > 90.0, "{whole:?}");

    let only = [
        corpus,
        ("epochs", "only = [\"sense\", \"signals\"]\nepochs"),
        ("per_step = 8", "per_step = 0"),
    ];
    let heads = recipe_with("heads.toml", &only);
    succeeds(&mut in_data(&[
        "train",
        "--output=heads.safetensors",
        "--start",
        &TINY_PARSER,
        &heads,
    ]));
    let [before, after] = [&TINY_PARSER, "heads.safetensors"].map(scores);
    assert!(
        !before.contains_key("Sense") && after["Sense"] > 80.0 && after["Signals"] > 90.0,
        "{after:?}"
    );
    succeeds(&mut in_data(&[
        "train",
        "--average",
        "--output=same.safetensors",
        "--start",
        &TINY_PARSER,
        &recipe,
    ]));
    assert!(scores("same.safetensors").keys().eq(before.keys()));
    let load = |file: &str| {
        candle_core::safetensors::load(DATA.join(file), &candle_core::Device::Cpu).unwrap()
    };
    let old = load(&TINY_PARSER);
    let new = load("heads.safetensors");
    assert!(old.iter().all(|(name, weights)| values(weights) == values(&new[name])));
    assert_eq!(before["Incremental"], after["Incremental"]);
}

/// A folder with the treebank, where the files of the first release can be opened. They name their
/// encoder as `../tiny-encoder`.
fn released(name: &str) -> PathBuf {
    LazyLock::force(&DATA);
    let folder = scratch(name);
    for file in ["recipe.toml", "parser.safetensors", "run.safetensors.state"] {
        std::fs::copy(fixture("format-1").join(file), folder.join(file)).unwrap();
    }
    folder
}

#[test]
fn a_parser_of_format_1_still_parses_and_steers() {
    let folder = released("released-parser");
    let run = |arguments: &[&str]| -> Value {
        let mut command = rhetor(arguments);
        serde_json::from_str(&succeeds(
            command.arg("--parser=parser.safetensors").current_dir(&folder),
        ))
        .unwrap()
    };
    let node = &run(&["parse", "--text=we ran, because it was very cold."])["nodes"][0];
    assert_eq!(
        (&node["relation"], &node["sense"], &node["signals"]),
        (&json!("Cause_NS"), &json!(null), &json!([]))
    );
    let choices = &run(&[
        "complete",
        "they left the house,",
        "--relation=cause,contrast",
        "--json",
    ])["choices"];
    assert_eq!(
        (&choices[0]["parsed_as"], &choices[1]["parsed_as"]),
        (&json!("Cause_NS"), &json!("Contrast_NN")),
        "{choices}"
    );
}

#[test]
fn a_training_state_of_format_1_resumes() {
    let folder = released("released-state");
    let mut resume = rhetor(&[
        "train",
        "--data=../treebank",
        "--recipe=recipe.toml",
        "--output=run.safetensors",
        "--resume",
    ]);
    let log = String::from_utf8(resume.current_dir(&folder).output().unwrap().stderr).unwrap();
    assert!(log.contains("step 80/80") && !log.contains("step 40/80"), "{log}");
    assert_learned(&folder.join("run.safetensors").display().to_string());
}

fn read_corpus(folder: &Path, corpus: &str) -> anyhow::Result<Tree> {
    let recipe =
        Recipe::load(Some(write(folder, "recipe.toml", format!("[[corpus]]\n{corpus}")).as_ref()))?;
    Ok(recipe.documents(&recipe.corpora[0], folder, Split::Dev)?.remove(0).tree)
}

#[test]
fn raw_text_is_rebuilt_from_conllu() {
    let folder = scratch("conllu");
    let dis = "( Root ( Satellite (rel2par organization-heading) (text _!News_!) ) ( Nucleus (rel2par span) (text _!We ca n't go ._!) ) )";
    write(&folder, "trees/dev/a.dis", dis);
    let rows = [
        "1 News _",
        "",
        "# newpar",
        "1 We _",
        "2-3 can't _",
        "2 ca _",
        "3 n't _",
        "3.1 go _",
        "4 go SpaceAfter=No",
        "5 . _",
    ];
    write(&folder, "words/dev/a.conllu", conllu(&rows));
    let tree = read_corpus(&folder, "trees = 'trees'\nwords = 'words'").unwrap();
    assert_eq!((tree.text.as_str(), tree.edu(1)), ("News\n\nWe can't go.", "We can't go."));
    assert_eq!(tree.nodes[0].label.to_string(), "TextualOrganization_SN");

    write(&folder, "trees/dev/a.dis", dis.replace("organization-heading", "whimsy"));
    assert!(
        format!("{:#}", read_corpus(&folder, "trees = 'trees'").unwrap_err())
            .contains("\"whimsy\" has no class")
    );
}

#[test]
fn disrpt_files_give_edus_and_adjacent_pairs() {
    let folder = scratch("disrpt");
    let rows = [
        "# newdoc id = d",
        "1 ¿ Seg=B-seg",
        "2 Vas _",
        "3 ? _",
        "",
        "1 Sí Seg=B-seg",
        "2 , _",
        "3 voy Seg=B-seg",
    ];
    write(&folder, "spa/spa_dev.conllu", conllu(&rows));
    write(
        &folder,
        "spa/spa_dev.rels",
        "doc\tunit1_toks\tunit2_toks\tdir\torig_label\nd\t1-3\t6\t1>2\tfondo\nd\t4-5\t6\t1<2\tlista\n",
    );
    let tree = read_corpus(&folder, "disrpt = 'spa'\ntokenised = true").unwrap();
    assert_eq!((tree.text.as_str(), tree.edus.len()), ("¿Vas? Sí, voy", 3));
    assert_eq!(tree.nodes, [Node::new(1..2, 2..3, "Joint_NN".parse().unwrap())]);
}
