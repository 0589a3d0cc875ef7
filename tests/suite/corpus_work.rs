//! `rhetor parse` on many files.

use std::fs::{File, read_to_string};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;
use crate::training::TINY_PARSER;

const TEXT: &str = "we ran, because it was very cold.";

fn parse(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = rhetor(&["parse", "--parser", &TINY_PARSER]);
    command.args(arguments).current_dir(folder);
    command
}

fn field(lines: &str, name: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[name].clone()).collect()
}

#[test]
fn a_folder_is_parsed_past_its_bad_files_and_resumed() {
    let folder = scratch("folder");
    write(&folder, "in/a.txt", TEXT);
    write(
        &folder,
        "in/deep/b.v2.TXT",
        format!("\u{feff}{TEXT}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    write(&folder, "in/empty.txt", "\n");
    write(&folder, "in/latin.txt", b"caf\xe9");
    write(&folder, "in/picture.png", b"\x89PNG");
    let complaints = [
        "empty.txt: text: is empty",
        "latin.txt: it is not UTF-8",
        "absent.txt",
        "3 of 5 documents failed",
    ];
    fails(&mut parse(&folder, &["in", "absent.txt", "-f", "rs3", "-o", "out"]), &complaints);
    let written = |name: &str| read_to_string(folder.join("out").join(name)).unwrap();
    assert_eq!(written("a.rs3"), succeeds(&mut parse(&folder, &["--text", TEXT, "-f", "RS3"])));
    assert_eq!(written("deep/b.v2.rs3"), written("a.rs3"));

    write(&folder, "out/a.rs3", "edited since");
    write(&folder, "in/empty.txt", TEXT);
    write(&folder, "in/latin.txt", TEXT);
    fails(
        &mut parse(&folder, &["in/a.txt", "-f", "rs3", "-o", "out"]),
        &["a.rs3 exists", "--resume"],
    );
    succeeds(&mut parse(&folder, &["in", "-f", "rs3", "-o", "out", "--resume"]));
    assert_eq!(
        (written("a.rs3"), written("latin.rs3")),
        ("edited since".to_owned(), written("deep/b.v2.rs3"))
    );
}

#[test]
fn json_lines_keep_their_ids_and_resume_after_a_torn_line() {
    let folder = scratch("lines");
    let records = [
        json!({"id": 7, "text": TEXT, "url": "x"}),
        json!({"edus": ["a", "b", "c"]}),
        json!({"id": 7, "text": "we ran."}),
    ];
    let input = write(
        &folder,
        "in.jsonl",
        format!("\u{feff}{}\r\n\r\n{}\r\nnot json\r\n{}", records[0], records[1], records[2]),
    );
    fails(&mut parse(&folder, &["in.jsonl", "-o", "out.jsonl"]), &["in.jsonl:4", "1 of 4"]);
    let whole = read_to_string(folder.join("out.jsonl")).unwrap();
    assert_eq!(field(&whole, "id"), [json!(7), json!("in.jsonl:3"), json!(7)]);

    write(&folder, "out.jsonl", &whole[..whole.len() - 20]);
    fails(&mut parse(&folder, &["in.jsonl", "-o", "out.jsonl"]), &["--resume"]);
    fails(&mut parse(&folder, &["in.jsonl", "-o", "out.jsonl", "--resume"]), &["1 of 2"]);
    assert_eq!(read_to_string(folder.join("out.jsonl")).unwrap(), whole);
    fails(&mut parse(&folder, &["in.jsonl", "-o", "in.jsonl", "--resume"]), &["did not write"]);

    let piped = fails(parse(&folder, &["--jsonl"]).stdin(File::open(input).unwrap()), &["stdin:4"]);
    assert_eq!(field(&piped, "nodes"), field(&whole, "nodes"));
}

#[test]
fn standard_input_may_hold_an_edu_on_each_line() {
    let folder = scratch("stdin");
    let input = File::open(write(&folder, "edus", "we\r\n\r\nran, but\r\nthey left\r\n")).unwrap();
    let tree = succeeds(parse(&folder, &["--edus"]).stdin(input));
    assert_eq!(field(&tree, "edus")[0][1], json!({"text": "ran, but", "start": 3, "end": 11}));
}
