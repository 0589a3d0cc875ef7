//! Restoring, analysing and rephrasing, through the service and the command line.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

/// From `form/TAG/head/relation`, or a lone mark.
fn conllu(tokens: &str) -> String {
    let root = 1 + tokens.split(' ').position(|token| token.ends_with("/root")).unwrap();
    let row = |(id, token): (usize, &str)| match token.split('/').collect::<Vec<_>>()[..] {
        [form, tag, head, relation] => {
            format!("{id}\t{form}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_\n")
        }
        _ => format!("{id}\t{token}\t_\tPUNCT\t_\t_\t{root}\tpunct\t_\t_\n"),
    };
    (1..).zip(tokens.split(' ')).map(row).collect::<String>() + "\n"
}

const CAPER: &str = "But/CCONJ/8/cc , if/SCONJ/4/mark true/ADJ/8/advcl , the/DET/7/det caper/NOUN/8/nsubj failed/VERB/0/root .";
const PENDRAGON: &str = "Hail/VERB/0/root the/DET/3/det king/NOUN/1/obj , Arthur/PROPN/3/appos Pendragon/PROPN/5/flat , \
    who/PRON/9/nsubj wields/VERB/3/acl:relcl “ Excalibur/PROPN/9/obj . ”";
const SECTIONS: &str = "Section/NOUN/0/root 1/NUM/1/flat , 2/NUM/2/conj , 7/NUM/2/conj , and/CCONJ/9/cc 8/NUM/2/conj .";

fn ask(server: &Server, route: &str, mut body: Value) -> Reply {
    body.as_object_mut().unwrap().entry("language").or_insert(json!("en"));
    server.post(&format!("/punctuation/{route}"), &body)
}

fn text_of(server: &Server, route: &str, body: Value) -> String {
    ask(server, route, body).json()["text"].as_str().unwrap().to_owned()
}

#[test]
fn the_talks_examples_are_analysed_and_rephrased() {
    let server = Server::start(&["--model=none"]);
    let underlying = |body| ask(&server, "analyze", body).json()["underlying"].clone();
    // A known gap: the talk also sets off "who wields …" by commas, both of which are absorbed.
    let pendragon = "Hail the king [, Arthur Pendragon ,] who wields [“ Excalibur ”] .";
    assert_eq!(underlying(json!({"conllu": conllu(PENDRAGON)})), pendragon);
    assert_eq!(
        underlying(json!({"conllu": conllu(SECTIONS)})),
        "Section 1 [, 2 ,] [, 7 ,] and 8 ."
    );

    let caper = ask(&server, "analyze", json!({"conllu": conllu(CAPER)})).json();
    assert_eq!(
        caper["phrases"][2],
        json!({"span": [1, 2], "head": 5, "tag": "ADJ", "relation": "advcl", "left": [","], "right": [","]})
    );
    let moves = json!([{"phrase": "if true", "after": "failed"}]);
    for mut input in
        [json!({"text": "But, if true, the caper failed."}), json!({"conllu": conllu(CAPER)})]
    {
        input["move"] = moves.clone();
        assert_eq!(text_of(&server, "rephrase", input), "But the caper failed, if true.");
    }

    // The talk's underlying marks after "Pendragon" and after "Excalibur".
    let english = rhetor::punct::Model::bundled("en").unwrap();
    for (underlying, surface) in [(",,", ","), ("”,.", ".”")] {
        let (marks, ..) = rhetor::punct::text::edge_marks(underlying);
        assert_eq!(
            english.mend("word", &marks).iter().map(|mark| &*mark.kind).collect::<String>(),
            surface
        );
    }
}

#[test]
fn rephrasing_carries_marks_and_capitals_and_touches_nothing_else() {
    let server = Server::start(&["--model=none"]);
    for (text, edit, expected) in [
        (
            "Dr. Lee came.  When it rained, we stayed at home.\r\n\r\nIt's \"fine\"!\n",
            json!({"move": [{"phrase": "when it rained", "after": "home"}]}),
            // A known gap: the clause takes its comma along, where a writer would drop it.
            "Dr. Lee came.  We stayed at home, when it rained.\r\n\r\nIt's \"fine\"!\n",
        ),
        (
            "My brother, a doctor, lives here.",
            json!({"delete": ["a doctor"]}),
            "My brother lives here.",
        ),
        ("We met Anna (my cousin) in Rome.", json!({"delete": [4]}), "We met Anna in Rome."),
        (
            "We ran.\n\nThey hid. It rained.",
            json!({"delete": ["they hid"]}),
            "We ran.\n\nIt rained.",
        ),
    ] {
        let mut body = edit;
        body["text"] = json!(text);
        assert_eq!(text_of(&server, "rephrase", body), expected);
    }
}

#[test]
fn restoring_finds_sentences_and_keeps_every_word() {
    let server = Server::start(&["--model=none"]);
    let restore = |body| text_of(&server, "restore", body);
    assert_eq!(
        restore(json!({"text": "if it rains we will stay at home what do you think"})),
        "If it rains, we will stay at home. What do you think?"
    );
    assert_eq!(
        restore(json!({"language": "ES-mx", "text": "el tren llegó tarde"})),
        "El tren llegó tarde."
    );
    assert!(restore(json!({"language": "hi", "text": "वह कल घर आया"})).ends_with("आया।"));
    assert_eq!(
        restore(json!({"language": "zh", "words": ["他", "住", "在", "北京"]})),
        "他住在北京。"
    );
    // Arabic news, which the model learned from, often ends a short sentence with no mark.
    let arabic = ["وصل", "الوزير", "إلى", "القاهرة"];
    assert_eq!(restore(json!({"language": "ar", "words": arabic})), arabic.join(" "));

    let odd = [
        "don't",
        "well-known",
        "3.5",
        "$5",
        "a@b.org",
        "😀",
        "<s>",
        "\u{200b}x",
        "ß",
        "iPhone",
        "U.S.",
        "(so)",
        "\n",
        "\n\n",
    ];
    let mut random = seeded(1);
    for count in [1, 3, 40, 260] {
        let plain = prose(count, count as u64).to_lowercase().replace([',', '.'], "");
        let mut words: Vec<&str> = plain.split(' ').collect();
        odd.iter().for_each(|word| words.insert(random.random_range(0..words.len()), word));
        let text = words.join(" ");
        let reply = ask(&server, "restore", json!({"text": text})).json();
        let restored = reply["text"].as_str().unwrap().to_lowercase();
        let slots = reply["slots"].as_array().unwrap();
        let mut rest = restored.chars();
        assert!(text.to_lowercase().chars().all(|c| rest.any(|own| own == c)), "{restored}");
        let given = text.split_whitespace().map(|word| word.trim_matches(['(', ')']));
        assert_eq!(reply["words"], json!(given.collect::<Vec<_>>()));
        assert_eq!(slots.len(), 1 + reply["words"].as_array().unwrap().len());
    }
}

#[test]
fn given_marks_and_contractions_are_left_as_written() {
    let server = Server::start(&["--model=none"]);
    for text in [
        "\"I came home. Then I slept.\"\n",
        "She said—\"Stop!\"",
        &format!("We{} left.", ",".repeat(200_000)),
    ] {
        assert!(text_of(&server, "restore", json!({"text": text})) == text);
    }
    let spanish = "—Vamos —dijo Juan—. Luego salió.";
    assert_eq!(text_of(&server, "restore", json!({"language": "es", "text": spanish})), spanish);
    assert_eq!(
        text_of(
            &server,
            "restore",
            json!({"words": ["I", "do", "n't", "know", "Anna", "'s", "dog", "."]})
        ),
        "I don't know Anna's dog."
    );

    let market =
        conllu("Voy/VERB/0/root a/ADP/5/case el/DET/5/det gran/ADJ/5/amod mercado/NOUN/1/obl .");
    let market = market.replace("2\ta\t", &format!("2-3\tal{}\n2\ta\t", "\t_".repeat(8)));
    for (name, expected) in [("gran", "Voy al mercado."), ("al gran mercado", "Voy.")] {
        assert_eq!(
            text_of(
                &server,
                "rephrase",
                json!({"language": "es", "conllu": market, "delete": [name]})
            ),
            expected
        );
    }
}

#[test]
fn trees_as_people_save_them_give_the_clean_answer() {
    let server = Server::start(&["--model=none"]);
    let clean = conllu(CAPER) + &conllu(PENDRAGON);
    let saved = format!(
        "\u{feff}# A title\n\n\n{}",
        clean.replace("PUNCT", "punct").replace("obj", "DOBJ")
    )
    .replace('\n', "\r\n");
    for route in ["restore", "analyze"] {
        let [clean, saved] =
            [&clean, &saved].map(|input| ask(&server, route, json!({"conllu": input})).json());
        assert_eq!(clean, saved);
    }
}

#[test]
fn bad_requests_name_their_field() {
    let server = Server::start(&["--model=none", "--max-text-chars=4000"]);
    let caper = conllu(CAPER);
    let circle = conllu("a/X/2/dep b/X/1/dep c/X/0/root");
    for (route, body, start) in [
        (
            "restore",
            json!({"language": "xx", "text": "a"}),
            "language: use one of ar, en, es, hi, zh",
        ),
        ("restore", json!({}), "text: give exactly one"),
        ("restore", json!({"text": " … "}), "text: has no words"),
        ("restore", json!({"text": "a ".repeat(2001)}), "text: it has 4002 characters"),
        ("restore", json!({"language": "zh", "text": "你好"}), "text: running text cannot"),
        ("restore", json!({"words": ["a", " "]}), "words[1]: is empty"),
        ("restore", json!({"words": vec!["a"; 513]}), "words: a sentence has 513 words"),
        ("analyze", json!({"conllu": caper.replace('\t', " ")}), "conllu: line 1 has 1 columns"),
        (
            "analyze",
            json!({"conllu": caper.replace("\t7\tdet", "\t_\tdet")}),
            "conllu: the head on line 6",
        ),
        ("analyze", json!({"conllu": circle}), "conllu: the heads of the sentence on line 1"),
        ("rephrase", json!({"conllu": caper}), "move: give a phrase"),
        (
            "rephrase",
            json!({"conllu": caper, "move": [{"phrase": 2}]}),
            "move[0]: give exactly one",
        ),
        (
            "rephrase",
            json!({"conllu": caper, "move": [{"phrase": 2, "after": 1}]}),
            "move[0].after: that word is inside",
        ),
        (
            "rephrase",
            json!({"conllu": caper, "delete": ["caper failed"]}),
            "delete[0]: these words are only part",
        ),
        ("rephrase", json!({"conllu": caper, "delete": [6]}), "delete[0]: must be from 0 to 5"),
        ("rephrase", json!({"conllu": caper, "delete": ["if false"]}), "delete[0]: the text lacks"),
        (
            "rephrase",
            json!({"conllu": caper, "delete": ["caper"]}),
            "delete[0]: these words are only part",
        ),
        (
            "rephrase",
            json!({"conllu": caper.repeat(2), "delete": ["if true"]}),
            "delete[0]: these words occur more",
        ),
    ] {
        let reply = ask(&server, route, body);
        let problem: Value = serde_json::from_str(&reply.body).unwrap();
        assert!(
            reply.status == 422 && problem["detail"].as_str().unwrap().starts_with(start),
            "{problem}"
        );
    }
}

#[test]
fn composing_with_a_language_mends_the_seams() {
    let server = Server::start(&["--model", &TINY_MODEL]);
    for (left, right, expected) in [
        ("We met Anna, my cousin,", ", and we left.", "We met Anna, my cousin, and we left."),
        ("They call it “home”", ", but it is a tent.", "They call it “home,” but it is a tent."),
        ("It was cold.", "-5 is cold.", "It was cold. -5 is cold."),
        ("They call it “home”,", "but it is a tent.", "They call it “home”, but it is a tent."),
    ] {
        let plan = json!({"relation": "joint", "left": {"text": left}, "right": {"text": right}});
        let passage = server.post("/compose", &json!({"plan": plan, "language": "en"})).json();
        assert_eq!(passage["text"], expected);
        assert_eq!(passage["edus"][1]["end"], expected.chars().count());
    }
}

/// A made-up language, which puts an `appos` between semicolons and ends a sentence with a colon.
fn treebank(count: usize, seed: u64) -> String {
    let mut random = seeded(seed);
    let sentence = |_| {
        conllu(
            [
                "cat/NOUN/2/nsubj ran/VERB/0/root :",
                "cat/NOUN/5/nsubj ; Tom/PROPN/1/appos ; ran/VERB/0/root :",
                "saw/VERB/0/root cat/NOUN/1/obj ; Tom/PROPN/2/appos :",
            ]
            .choose(&mut random)
            .unwrap(),
        )
    };
    (0..count).map(sentence).collect()
}

#[test]
fn a_new_language_is_trained_scored_and_served() {
    let folder = scratch("dependencies");
    for (seed, name) in (0..).zip(["xx-ud-train.conllu", "DEV.CONLLU", "test/a.conllu"]) {
        write(&folder, &format!("xx/{name}"), treebank(60, seed));
    }
    let recipe = format!(
        "[architecture]\nencoder = {:?}\nadapter_rank = 4\n[training]\nepochs = 12\nadapter_rate = 1e-2\nhead_rate = 2e-2\n\
         warmup_steps = 5\nstep_tokens = 20\naveraging = 0.5\n[passages]\nrunning = 0.05\n[[treebank]]\nlanguage = \"xx\"\nfolder = \"xx\"\n\
         source = \"made up\"\nshare = 3.0\nrunning_text = true\n",
        *TINY_ENCODER
    );
    write(&folder, "recipe.toml", recipe);
    let run = |arguments: &str| {
        let mut command = rhetor(&arguments.split(' ').collect::<Vec<_>>());
        command.current_dir(&folder);
        command
    };
    succeeds(&mut run("train syntax --data=. --recipe=recipe.toml -o syntax.safetensors"));
    let train = "train punctuation --treebank=xx -l XX --epochs=30 --syntax=syntax.safetensors -o";
    succeeds(&mut run(&format!("{train} xx.punct")));
    succeeds(&mut run(&format!("{train} again.punct --threads=1")));
    let bytes = std::fs::read(folder.join("xx.punct")).unwrap();
    assert!(bytes == std::fs::read(folder.join("again.punct")).unwrap());
    fails(&mut run(&format!("{train} xx.punct")), &["exists"]);

    let models = "--syntax=syntax.safetensors --punctuation=xx.punct";
    let report = succeeds(&mut run(&format!("eval punctuation xx=xx {models}"))).replace(' ', "");
    assert!(
        report.contains("|0.0000|0.0000|0.0000|\n") && report.contains("|xx|100.0|100.0|100.0|"),
        "{report}"
    );
    write(&folder, "words.txt", "\u{feff}cat Tom ran\r\n\r\nsaw cat Tom\r\n");
    let restored = succeeds(&mut run(&format!("punctuate words.txt --words -l xx {models}")));
    assert_eq!(restored, "cat; Tom; ran:\nsaw cat; Tom:\n");

    write(&folder, "cut.punct", &bytes[..bytes.len() / 2]);
    fails(&mut run("punctuate -t a --punctuation=cut.punct"), &["cut.punct", "damaged"]);
    write(&folder, "later.punct", [b"rhetor punctuation\n\x02", &bytes[20..]].concat());
    fails(&mut run("punctuate -t a --punctuation=later.punct"), &["format 2", "upgrade"]);
}
