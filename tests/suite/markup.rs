//! Parsing Markdown and CoNLL-U.

use futures::executor::block_on;
use rand::prelude::*;
use rhetor::rst::write::Format;
use rhetor::rst::{Nuclearity, Tree};
use rhetor::text::layout::is_blank;
use rhetor::text::markdown::Prose;
use rhetor::{Input, Inputs};
use serde_json::json;

use crate::real_text::{ENGINE, edus};
use crate::support::*;
use crate::training::TINY_PARSER;

fn markdown(texts: &[String]) -> Vec<Tree> {
    block_on(ENGINE.parse_all(Inputs::Batch(texts.iter().cloned().map(Input::Markdown).collect())))
        .unwrap()
}

fn is_subtree(tree: &Tree, part: &str) -> bool {
    edus(tree).contains(&part)
        || tree.nodes.iter().any(|node| tree.text[tree.extent(&node.span())] == *part)
}

const LIST: &str =
    "1. Lift the lid, **because** it sticks.\n2. Check these:\n   - the wick\n   - the glass";
const TABLE: &str =
    "| Lamp | Use |\n|:--|--:|\n| Brass | Light it if it is dark, then wait |\n| Tin | None |";
const CODE: &str = "```sh\nif lit; then echo ok; fi\n\n# done, because it is\n```";

#[test]
fn sections_lists_tables_and_code_keep_their_shape() {
    let inner = format!("### Parts\n\n{TABLE}");
    let first = format!("## Lamps\n\nThey smoke when the oil is old.\n\n{LIST}\n\n{inner}");
    let second =
        format!("Stoves\n------\n\n> Keep them dry,\n> or they rust.\n\nRun this:\n\n{CODE}");
    let source = format!("{first}\n\n{second}\n");
    let saved = format!("\u{feff}{}", source.replace('\n', "\r\n"));
    let trees = markdown(&[source, saved]);
    let tree = &trees[0];
    for part in [
        &first,
        &second,
        &inner,
        LIST,
        TABLE,
        "- the wick\n   - the glass",
        &format!("Run this:\n\n{CODE}"),
    ] {
        assert!(is_subtree(tree, part), "{part:?} in {:?}", edus(tree));
    }
    for edu in [
        CODE,
        "| Lamp | Use |\n|:--|--:|",
        "| Tin | None |",
        "**because** it sticks.",
        "> or they rust.",
    ] {
        assert!(edus(tree).contains(&edu), "{edu:?} in {:?}", edus(tree));
    }
    let before = |edu: &str| {
        tree.nodes.iter().find(|node| tree.edu(node.right.start).starts_with(edu)).unwrap()
    };
    assert_eq!(before("They smoke").sense.as_deref(), Some("organization-heading"));
    assert!(
        ["Stoves", "2. Check", "| Tin"]
            .iter()
            .all(|edu| before(edu).label.nuclearity == Nuclearity::NN)
    );
    assert_eq!(&tree.text[before("**because").signals[0].clone()], "because");
    assert_eq!(Format::Tsv.write(&trees[1]), Format::Tsv.write(tree));
}

#[test]
fn the_parser_reads_only_what_a_reader_sees() {
    let source = "---\ntitle: Oil\n---\n# A *b*c {#id}\n\n[One](http://x.y \"t\") &amp; `two`[^n]\nthree\\\n\\*4<br>5 ![six](z.png)\n\n\
        <!-- a > b -->\n\n<p align=\"c\">\nSeven\n</p>\n\n***\n\n- [x] 雪が\n  降る\n\n[ref]: /url\n\n[^n]: Note";
    let paragraphs =
        ["title: Oil", "A bc", "One & two three", "*4 5 six", "Seven", "雪が降る", "Note"];
    assert_eq!(Prose::read(source).text, paragraphs.join("\n\n"));

    let slides = "---\na: b\n---\n\n---\n## Two\n\nText\n\n---\n\n<p>&nbsp;</p>\n\n<style>p > b {}</style>\n\n- c\n  ***\n  \\(d";
    let prose = Prose::read(slides);
    assert_eq!(prose.text, "a: b\n\nTwo\n\nText\n\nc\n\n(d");
    assert_eq!(slides[prose.opening(prose.text.len() - 2)..].trim(), "\\(d");
    let row = Prose::read("|因为|雪|\n|-|-|");
    assert_eq!((row.source(&(0..6)), row.source(&(0..8))), (Some(1..7), None));
}

const PIECES: [&str; 30] = [
    "We stayed in,",
    "because it snowed.",
    "因为下雪，",
    "**Rain",
    "fell**",
    "_so_",
    "`a, if b`",
    "[see, if wet](u)",
    "![](u)",
    "# ",
    "### ",
    "- ",
    "1. ",
    "> ",
    "---",
    "===",
    "```",
    "    ",
    "| a | b |\n|-|-|\n",
    "|",
    "<div>",
    "<b>",
    "</b>",
    "<!--",
    "-->",
    "&amp;",
    "\\*",
    "[^1]: ",
    "\u{200b}",
    "\u{0}😀",
];

#[test]
fn edus_cover_any_markdown_once_and_each_has_some_prose() {
    let document = |seed| {
        let mut random = seeded(seed);
        let mut text = String::new();
        for _ in 0..random.random_range(0..16) {
            text += PIECES.choose(&mut random).unwrap();
            text += ["", " ", " ", "\n", "\r\n", "\n\n", "\r"].choose(&mut random).unwrap();
        }
        if seed % 2 == 0 { format!("Dry.\n\n{text}") } else { text }
    };
    // Reading alone is quick enough to try many more.
    for source in (0..20_000).map(document) {
        let prose = Prose::read(&source);
        let starts = prose
            .text
            .char_indices()
            .filter(|(at, c)| !is_blank(*c) && prose.outline.run_around(*at).is_none());
        let openings: Vec<usize> = starts.map(|(at, _)| prose.opening(at)).collect();
        let has_text = |cut: &[usize]| {
            source.get(cut[0]..cut[1]).is_some_and(|part| part.contains(|c| !is_blank(c)))
        };
        assert!(openings.windows(2).all(has_text), "{source:?}");
    }
    let sources: Vec<String> = (0..300).step_by(2).map(document).collect();
    for (source, tree) in sources.iter().zip(markdown(&sources)) {
        let visible = |text: &str| text.replace(is_blank, "");
        assert_eq!((&tree.text, visible(&edus(&tree).concat())), (source, visible(source)));
        assert!(tree.is_whole() && edus(&tree).iter().all(|edu| !edu.is_empty()), "{source:?}");
    }
}

fn treebank() -> String {
    conllu(&[
        "# newdoc id = a",
        "# text = We can't go, because it snowed.",
        "1 We Entity=(1)",
        "2-3 can't _",
        "2 ca _",
        "3 n't Discourse=old",
        "4 go SpaceAfter=No",
        "4.1 go _",
        "5 , _",
        "6 because Bridge=1|Gloss=as",
        "7 it _",
        "8 snowed SpaceAfter=No",
        "9 . _",
        "",
        "# newdoc id = b",
        "1 Hello _",
        "",
        "1 there _",
        "",
    ])
    .replace('\n', "\r\n")
}

#[test]
fn conllu_comes_back_unchanged_but_for_its_marks() {
    let server = Server::start(&["--model=none"]);
    let written = server.post("/parse", &json!({"conllu": treebank(), "format": "conllu"})).body;
    let (first, second) = written.split_once("# newdoc id = b").unwrap();
    let expected = treebank()
        .replace("Entity=", "Discourse=ROOT:1:0|Entity=")
        .replace("Discourse=old", "_")
        .replace("|Gloss", "|Discourse=causal-cause:2->1:0:dm-because-6-_|Gloss");
    assert!(expected.starts_with(first), "{first}");
    assert!(second.matches("Discourse=").count() == 2 && second.contains("ROOT"), "{second}");
    assert_eq!(
        server.send("POST /parse?format=conllu", "text/x-conllu", written.as_bytes()).body,
        written
    );

    let results = &server.post("/parse", &json!({"conllu": treebank()})).json()["results"];
    assert_eq!(
        (&results[0]["edus"][0]["text"], &results[1]["edus"][1]["text"]),
        (&json!("We can't go,"), &json!("there"))
    );

    let folder = scratch("conllu-files");
    write(&folder, "in/a.CONLLU", treebank());
    let parse = |flags: &str| {
        let mut command = rhetor(&["parse"]);
        command.args(flags.split(' ')).current_dir(&folder);
        command
    };
    succeeds(&mut parse("in --conllu -f conllu -o in/out"));
    assert_eq!(std::fs::read_to_string(folder.join("in/out/a.conllu")).unwrap(), written);
    fails(&mut parse("in/a.CONLLU -f rs3"), &["2 documents", "--format conllu"]);
}

#[test]
fn markdown_is_asked_for_by_field_content_type_or_file_name() {
    let source = "we ran, `but, but we ran`.\n\n---";
    let server = Server::start(&["--model=none", "--parser", &TINY_PARSER]);
    let tree = server.post("/parse", &json!({"text": source, "markup": "markdown"})).json();
    assert!(
        tree["edus"].as_array().unwrap().last().unwrap()["text"]
            .as_str()
            .unwrap()
            .ends_with("`but, but we ran`.\n\n---")
    );
    assert_eq!(
        server.send("POST /parse", "Text/Markdown; charset=utf-8", source.as_bytes()).json(),
        tree
    );
    assert_eq!(
        server.post("/parse", &json!({"texts": [source], "markup": "markdown"})).json()["results"]
            [0],
        tree
    );
    let plain = server.post("/parse", &json!({"text": source})).json();
    assert_ne!(plain, tree);

    let file = write(&scratch("markdown-files"), "a.MD", source);
    let parse = |flags: &[&str]| -> serde_json::Value {
        serde_json::from_str(&succeeds(
            rhetor(&["parse", &file, "--parser", &TINY_PARSER]).args(flags),
        ))
        .unwrap()
    };
    assert_eq!((parse(&[]), parse(&["--markup=none"])), (tree, plain));
}
