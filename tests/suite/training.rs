//! `rhetor train` and `rhetor eval parser`, on a made-up treebank and a small random encoder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rand::prelude::*;
use rhetor::corpus::{Recipe, Split};
use rhetor::rst::write::Format;
use rhetor::rst::{Node, Tree};

use crate::support::*;

/// Sentences of two EDUs, whose connective gives their relation, in a right-branching list.
fn document(seed: u64) -> Tree {
    let (mut random, mut tree) = (seeded(seed), Tree::default());
    let count = 2 * random.random_range(2..5);
    for first in (0..count).step_by(2) {
        let (word, label) =
            *[("because", "cause_NS"), ("but", "contrast_NN")].choose(&mut random).unwrap();
        let mut clause =
            || *["we ran", "it was very cold", "they left the house"].choose(&mut random).unwrap();
        tree.push_edu(" ", &format!("{},", clause()));
        tree.push_edu(" ", &format!("{word} {}.", clause()));
        let node = |left, right, label: &str| Node {
            left,
            right,
            label: label.parse().unwrap(),
            probability: 1.0,
        };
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
    let mut command = rhetor(arguments);
    command.args(["--data=.", "--recipe=recipe.toml"]).current_dir(&*DATA);
    command
}

pub static TINY_PARSER: LazyLock<String> = LazyLock::new(|| {
    succeeds(&mut on_data(&["train", "--output=whole.safetensors"]));
    DATA.join("whole.safetensors").display().to_string()
});

fn assert_learned(parser: &str) {
    let table = succeeds(&mut on_data(&["eval", "parser", "--parser", parser]));
    let figures = table
        .lines()
        .last()
        .unwrap()
        .split('|')
        .skip(3)
        .filter_map(|cell| cell.trim().parse::<f64>().ok());
    assert_eq!(figures.filter(|figure| *figure > 90.0).count(), 7, "{table}");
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
    let (nodes, held) =
        (passages.matches("\"satisfied\"").count(), passages.matches("\"satisfied\":true").count());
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

fn read_corpus(folder: &Path, corpus: &str) -> anyhow::Result<Tree> {
    let recipe =
        Recipe::load(Some(write(folder, "recipe.toml", format!("[[corpus]]\n{corpus}")).as_ref()))?;
    Ok(recipe.documents(&recipe.corpora[0], folder, Split::Dev)?.remove(0).tree)
}

fn conllu(rows: &[&str]) -> String {
    let line = |row: &&str| match row.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [id, form, notes] if id != "#" => format!("{id}\t{form}\t_\t_\t_\t_\t_\t_\t_\t{notes}\n"),
        _ => format!("{row}\n"),
    };
    rows.iter().map(line).collect()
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
    assert_eq!(
        tree.nodes,
        [Node { left: 1..2, right: 2..3, label: "Joint_NN".parse().unwrap(), probability: 1.0 }]
    );
}
