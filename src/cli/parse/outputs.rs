//! Where trees go, and which are already there.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Parse;
use super::inputs::{Origin, has_extension};
use crate::cli::print;
use crate::models::write_atomically;
use crate::rst::Tree;
use crate::rst::write::{Format, JsonTree, Labels, outline};

pub struct Sink {
    format: Format,
    labels: Option<Labels>,
    target: Target,
}

enum Target {
    Drawings {
        titled: bool,
    },
    /// One document's tree on standard output, as it is.
    Bare,
    /// `done` counts an earlier run's lines by file and id.
    Lines {
        out: Box<dyn Write>,
        done: HashMap<(String, String), usize>,
    },
    Folder {
        root: PathBuf,
        resume: bool,
        claimed: HashSet<PathBuf>,
    },
}

#[derive(Serialize)]
struct Line<'a> {
    id: &'a Value,
    file: &'a str,
    #[serde(flatten)]
    json: Option<JsonTree>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<String>,
}

impl Sink {
    pub fn open(options: &Parse, is_single: bool) -> Result<Self> {
        let Parse { format, labels, resume, .. } = *options;
        let target = match options.output.as_deref() {
            None if format.is_none() && std::io::stdout().is_terminal() => {
                Target::Drawings { titled: !is_single }
            }
            None if is_single => Target::Bare,
            None => Target::Lines { out: Box::new(std::io::stdout()), done: HashMap::new() },
            Some(path) if has_extension(path, "jsonl") => open_lines(path, resume)
                .with_context(|| format!("cannot write {}", path.display()))?,
            Some(path) => {
                let looks_like_file = Format::value_variants()
                    .iter()
                    .any(|&format| has_extension(path, &extension(format)));
                ensure!(
                    path.is_dir() || !looks_like_file,
                    "--output takes a folder or a .jsonl file; for one tree, use > {}",
                    path.display()
                );
                std::fs::create_dir_all(path)
                    .with_context(|| format!("cannot make the folder {}", path.display()))?;
                Target::Folder { root: path.to_owned(), resume, claimed: HashSet::new() }
            }
        };
        Ok(Self { format: format.unwrap_or_default(), labels, target })
    }

    /// Whether this document is still to be parsed. Nothing is ever overwritten.
    pub fn wants(&mut self, origin: &Origin) -> Result<bool> {
        match &mut self.target {
            Target::Lines { done, .. } => {
                let earlier = done
                    .get_mut(&(origin.file.clone(), origin.id.to_string()))
                    .filter(|count| **count > 0);
                Ok(earlier.map(|count| *count -= 1).is_none())
            }
            Target::Folder { root, resume, claimed } => {
                let path = file(root, origin, self.format);
                ensure!(
                    claimed.insert(path.clone()),
                    "another input also goes to {}; rename one, or write to a .jsonl file",
                    path.display()
                );
                ensure!(
                    *resume || !path.exists(),
                    "{} exists; add --resume to skip it, or delete it",
                    path.display()
                );
                Ok(!path.exists())
            }
            Target::Drawings { .. } | Target::Bare => Ok(true),
        }
    }

    /// Only CoNLL-U has several `trees`, which make one file.
    pub fn write(&mut self, origin: &Origin, trees: &[Tree]) -> Result<()> {
        let tree = &trees[0];
        let written = || -> String {
            trees.iter().map(|tree| self.format.write_with(tree, self.labels)).collect()
        };
        match &mut self.target {
            Target::Drawings { titled: true } => {
                print(&format!("{}\n{}\n", origin.place, outline(tree)))
            }
            Target::Drawings { titled: false } => print(&outline(tree)),
            Target::Bare => print(&written()),
            Target::Lines { out, .. } => {
                let (json, tree) = match self.format {
                    Format::Json => (Some(tree.into()), None),
                    _ => (None, Some(written())),
                };
                Ok(out.write_all(
                    (serde_json::to_string(&Line {
                        id: &origin.id,
                        file: &origin.file,
                        json,
                        tree,
                    })? + "\n")
                        .as_bytes(),
                )?)
            }
            Target::Folder { root, .. } => {
                let path = file(root, origin, self.format);
                std::fs::create_dir_all(path.parent().unwrap_or(root))?;
                write_atomically(&path, written().as_bytes())
            }
        }
    }
}

fn extension(format: Format) -> String {
    format!("{format:?}").to_lowercase()
}

fn file(root: &Path, origin: &Origin, format: Format) -> PathBuf {
    root.join(&origin.stem).with_added_extension(extension(format))
}

/// Opens the file for appending, after dropping a last line that an interruption left unfinished.
fn open_lines(path: &Path, resume: bool) -> Result<Target> {
    #[derive(Deserialize)]
    struct Earlier {
        id: Value,
        file: String,
    }
    let file = File::options().read(true).append(true).create(true).open(path)?;
    ensure!(
        resume || file.metadata()?.len() == 0,
        "it exists; add --resume to go on with it, or delete it"
    );
    let mut reader = BufReader::new(&file);
    let mut line = Vec::new();
    let mut whole = 0;
    let mut done = HashMap::new();
    while reader.read_until(b'\n', &mut line)? > 0 {
        let is_torn =
            !line.ends_with(b"\n") && line.iter().zip(b"{\"id\":").all(|(own, usual)| own == usual);
        match serde_json::from_slice::<Earlier>(&line) {
            Ok(Earlier { id, file }) if !is_torn => {
                *done.entry((file, id.to_string())).or_default() += 1;
                whole += line.len() as u64;
            }
            // A whole record of another kind is someone's own data, not a torn line.
            parsed if is_torn && !parsed.as_ref().is_err_and(serde_json::Error::is_data) => {}
            _ => bail!("it holds lines that `rhetor parse` did not write"),
        }
        line.clear();
    }
    file.set_len(whole)?;
    Ok(Target::Lines { out: Box::new(file), done })
}
