//! Seeded properties of the bundled parser on text as people write and save it.

use std::sync::LazyLock;

use futures::executor::block_on;
use rand::prelude::*;
use rhetor::models::dmrst::{Pair, Text};
use rhetor::{Engine, Input, Inputs};

use rhetor::rst::Tree;
use rhetor::rst::write::{Format, JsonTree};
use rhetor::text::layout::is_blank;

use crate::support::{prose, seeded};

pub static ENGINE: LazyLock<Engine> =
    LazyLock::new(|| Engine::builder().without_model().without_syntax().build().unwrap());

fn parse(texts: &[impl AsRef<str>]) -> Vec<Tree> {
    block_on(ENGINE.parse_all(Inputs::Batch(
        texts.iter().map(|text| Input::Text(text.as_ref().to_owned())).collect(),
    )))
    .unwrap()
}

pub fn edus(tree: &Tree) -> Vec<&str> {
    (0..tree.edus.len()).map(|edu| tree.edu(edu)).collect()
}

const PIECES: [&str; 34] = [
    "We stayed in,",
    "because it snowed.",
    "She said",
    "that it was cafe\u{301}",
    "e\u{301}\u{302}.",
    "😀",
    "👩‍👩‍👧",
    "🇳🇴",
    "因为下雪，",
    "我们没有出门。",
    "<s>",
    "</s>",
    "<mask>",
    "<pad>",
    "<|endoftext|>",
    "# Heading",
    "- item",
    "1. First",
    "ﬁne ½ ㎏",
    "\u{feff}",
    "\u{200b}",
    "\u{0}",
    "\u{1b}[31m",
    "\u{ffff}",
    "▁",
    "a<b&c",
    "]]>",
    "_!",
    "نمی\u{200c}روم،",
    "İß",
    "well-",
    "\u{301}",
    "…",
    "\"",
];
const GAPS: [&str; 11] =
    ["", " ", " ", " ", "  ", "\n", "\r\n", "\n\n", "\r\n\r\n", "\t", "\u{a0}"];

fn messy(seed: u64) -> String {
    let mut random = seeded(seed);
    let mut pieces: Vec<&str> =
        (0..random.random_range(0..14)).map(|_| *PIECES.choose(&mut random).unwrap()).collect();
    pieces.insert(random.random_range(0..=pieces.len()), "Rain fell.");
    pieces.iter().flat_map(|piece| [*GAPS.choose(&mut random).unwrap(), *piece]).collect()
}

#[test]
fn edus_slice_and_cover_the_callers_string_and_xml_stays_well_formed() {
    let texts: Vec<String> = (0..300).map(messy).collect();
    for (text, tree) in texts.iter().zip(parse(&texts)) {
        let chars: Vec<char> = text.chars().collect();
        let mut reached = 0;
        for edu in JsonTree::from(&tree).edus {
            assert_eq!(chars[edu.start..edu.end].iter().collect::<String>(), edu.text);
            assert!(
                !edu.text.is_empty() && edu.text.trim_matches(is_blank) == edu.text,
                "{text:?}"
            );
            assert!(chars[reached..edu.start].iter().all(|&c| is_blank(c)), "{text:?}");
            let splits_character = reached == edu.start
                && reached > 0
                && edu.text.starts_with(['\u{301}', '\u{302}', '👧', '🇴']);
            assert!(
                !splits_character
                    || chars[reached - 1].is_control()
                    || "\u{200b}\u{ffff}".contains(chars[reached - 1]),
                "{text:?}"
            );
            reached = edu.end;
        }
        assert!(chars[reached..].iter().all(|&c| is_blank(c)) && tree.is_whole(), "{text:?}");
        let forms = Format::Conllu.write(&tree);
        let marks = forms.lines().filter(|line| line.contains("Discourse="));
        assert!(marks.count() == tree.edus.len() && Input::from_conllu(&forms).is_ok(), "{text:?}");
        roxmltree::Document::parse(&Format::Svg.write(&tree)).unwrap();
        assert_eq!(
            rhetor::rst::read::rs3(&Format::Rs3.write(&tree)).unwrap().nodes.len(),
            tree.nodes.len()
        );
        assert_eq!(
            rhetor::rst::read::dis(&Format::Dis.write(&tree)).unwrap().nodes.len(),
            tree.nodes.len()
        );
    }
}

/// Greedy wrapping at spaces, after hyphens and between Chinese characters.
fn wrap(paragraph: &str, width: usize, newline: &str) -> String {
    let mut lines = vec![String::new()];
    for piece in paragraph.split_inclusive(|c: char| c == ' ' || c == '-' || !c.is_ascii()) {
        if lines[lines.len() - 1].len() + piece.trim_end().len() > width {
            lines.push(String::new());
        }
        lines.last_mut().unwrap().push_str(piece);
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join(newline)
}

#[test]
fn hard_wrapping_line_ends_and_a_byte_order_mark_do_not_change_the_tree() {
    let chinese = "因为昨天下了大雪，我们没有出门。今天天气很好，所以孩子们在花园里堆雪人，大人们在屋里喝茶。";
    for seed in 0..6 {
        let paragraphs =
            ["A Short Title".to_owned(), prose(7, seed), chinese.to_owned(), prose(3, seed + 50)];
        let saved = |width, newline: &str| {
            paragraphs
                .clone()
                .map(|paragraph| wrap(&paragraph, width, newline))
                .join(&newline.repeat(2))
        };
        let width = 30 + 15 * seed as usize;
        let trees = parse(&[
            paragraphs.join("\n\n"),
            saved(width, "\n"),
            format!("\u{feff}{}\r\n", saved(72, "\r\n")),
            paragraphs.join("\n"),
        ]);
        for tree in &trees[1..] {
            assert_eq!(Format::Rs3.write(tree), Format::Rs3.write(&trees[0]), "{:?}", tree.text);
        }
    }
}

#[test]
fn headings_and_list_items_are_edus_of_their_own() {
    let trees = parse(&[
        "# Packing\nBring these things:\n- warm socks\n- a torch\n- maps\n\nGetting there\nTrains run every hour from the main station.",
    ]);
    let expected = [
        "# Packing",
        "Bring these things:",
        "- warm socks",
        "- a torch",
        "- maps",
        "Getting there",
    ];
    assert_eq!(edus(&trees[0])[..6], expected);
}

#[test]
fn no_edu_runs_from_one_field_into_the_next() {
    for lines in [
        &["Author: Mira Holt", "Level: B", "Pages: 96"],
        &["from: ann", "to: joe", "cc: all"],
        &["**Due date:** May", "**Owner:** Q", "**Cost:** 5"],
    ] {
        for input in [Input::Text(lines.join("\n")), Input::Markdown(lines.join("\r\n"))] {
            let trees = block_on(ENGINE.parse_all(Inputs::One(input))).unwrap();
            assert!(edus(&trees[0]).iter().all(|edu| !edu.contains('\n')), "{:?}", edus(&trees[0]));
        }
    }
}

#[test]
fn a_tree_does_not_depend_on_its_batch() {
    let texts = [prose(70, 1), "Yes".to_owned(), prose(3, 2), prose(25, 3)];
    for (text, batched) in texts.iter().zip(parse(&texts)) {
        assert_eq!(parse(&[text])[0], batched);
    }
}

#[test]
fn text_that_spells_a_special_token_is_read_as_text() {
    let tokens = ENGINE
        .models()
        .parser()
        .unwrap()
        .tokenizer()
        .tokenise("Use <s>old</s> or <pad><mask> <unk>.", &[])
        .unwrap();
    assert!(tokens.ids.iter().all(|id| (4..250_001).contains(id)), "{tokens:?}");
}

#[test]
fn an_edu_of_many_windows_is_averaged_as_if_read_at_once() {
    let parser = ENGINE.models().parser().unwrap();
    let edus = [prose(260, 4), "So we left.".to_owned()];
    let tokens = parser.tokenizer().tokenise(&edus.join(" "), &[]).unwrap();
    let pair = Pair { split: tokens.at([edus[0].len()])[0], tokens, incremental: false };
    assert!(pair.split > 10 * parser.config.architecture.windows.stride);
    let expected =
        parser.judge(&[&pair]).unwrap()[0].probabilities.iter().copied().fold(0.0, f32::max);
    let text = Text::plain(edus.join(" "), pair.tokens);
    let given = Some(vec![0..edus[0].len(), edus[0].len() + 1..text.text.len()]);
    let parsed = parser.parse(vec![Text { given, ..text }]).unwrap();
    assert!((parsed[0].evidence[0].label - expected).abs() < 5e-3);
}

#[test]
fn given_edus_are_kept_however_they_are_cut() {
    let given = ["We sta", "yed in, because", " it-\n", "snowed\n\nall day", "雪", "人"];
    let trees =
        block_on(ENGINE.parse_all(Inputs::One(Input::Edus(given.map(str::to_owned).into()))))
            .unwrap();
    assert_eq!((edus(&trees[0]), &trees[0].text), (given.map(str::trim).into(), &given.join(" ")));
}
