//! Where documents come from.

use std::io::{BufRead, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::Parse;
use crate::rst::write::Format;
use crate::tasks::{Input, Limits, Markup};
use crate::text::file::decode;

const TOO_LARGE: &str = "it is far over --max-text-chars; split it into smaller parts";

pub struct Origin {
    /// Its file, and its line if it is one of many.
    pub place: String,
    pub file: String,
    /// The caller's own id for it, or else its place.
    pub id: Value,
    /// Its name in an output folder, without an extension.
    pub stem: PathBuf,
}

pub struct Document {
    pub origin: Origin,
    /// A CoNLL-U file may give several.
    pub input: Result<Vec<Input>>,
}

pub struct Source {
    name: String,
    stem: PathBuf,
    content: Content,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text(Markup),
    Jsonl,
    Conllu,
}

enum Content {
    Literal(String),
    Stdin,
    File(PathBuf),
}

pub fn sources(options: &Parse) -> Result<Vec<Source>> {
    let kind = if options.conllu { Kind::Conllu } else { Kind::Text(Markup::None) };
    let piped = if options.jsonl { Kind::Jsonl } else { kind };
    let unnamed = |name: &str, content, kind| Source {
        name: name.to_owned(),
        stem: name.into(),
        content,
        kind,
    };
    if let Some(text) = &options.text {
        return Ok(vec![unnamed("text", Content::Literal(text.clone()), kind)]);
    }
    if options.paths.is_empty() {
        ensure!(!std::io::stdin().is_terminal(), "give files, folders, --text or standard input");
        return Ok(vec![unnamed("stdin", Content::Stdin, piped)]);
    }
    let mut sources = Vec::new();
    for path in &options.paths {
        if path == Path::new("-") {
            sources.push(unnamed("stdin", Content::Stdin, piped));
        } else if path.is_dir() {
            sources.extend(folder(path, options)?);
        } else {
            sources.push(Source::file(
                path,
                path.file_name().unwrap_or_default().as_ref(),
                options,
            ));
        }
    }
    Ok(sources)
}

pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Hidden files are left out, and so is the run's own output.
fn folder(root: &Path, options: &Parse) -> Result<Vec<Source>> {
    let (wanted, names): (&[&str], _) = match options.conllu {
        true => (&["conllu"], ".conllu files"),
        false => {
            (&["txt", "md", "jsonl"], ".txt, .md or .jsonl files; for .conllu files, add --conllu")
        }
    };
    let output = options.output.as_ref().and_then(|output| output.canonicalize().ok());
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut sources = Vec::new();
    for entry in entries.filter_entry(|entry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    }) {
        // An entry that cannot be read becomes a source, which then fails under its own name.
        let path = match entry {
            Ok(entry)
                if entry.file_type().is_dir()
                    || !wanted.iter().any(|kind| has_extension(entry.path(), kind)) =>
            {
                continue;
            }
            Ok(entry) => entry.into_path(),
            Err(error) => error.path().unwrap_or(root).to_owned(),
        };
        // Only CoNLL-U can be both read from a folder and written to one.
        let is_own = |output: &PathBuf| {
            path.canonicalize().is_ok_and(|path| {
                path == *output
                    || (options.conllu
                        && path.starts_with(output)
                        && root.canonicalize().ok().as_ref() != Some(output))
            })
        };
        if !output.as_ref().is_some_and(is_own) {
            sources.push(Source::file(&path, path.strip_prefix(root)?, options));
        }
    }
    ensure!(!sources.is_empty(), "{} has no {names}", root.display());
    Ok(sources)
}

impl Source {
    fn file(path: &Path, relative: &Path, options: &Parse) -> Self {
        let name = path.display().to_string();
        let stem = relative.with_extension("");
        let kind = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            _ if options.conllu => Kind::Conllu,
            Some("conllu") => Kind::Conllu,
            Some("jsonl") => Kind::Jsonl,
            Some("md" | "markdown") => Kind::Text(Markup::Markdown),
            _ => Kind::Text(Markup::None),
        };
        Self { name, stem, content: Content::File(path.to_owned()), kind }
    }

    pub fn is_one_document(&self) -> bool {
        self.kind != Kind::Jsonl
    }

    fn open(&self) -> Result<Box<dyn Read>> {
        Ok(match &self.content {
            Content::Literal(text) => Box::new(std::io::Cursor::new(text.clone())),
            Content::Stdin => Box::new(std::io::stdin()),
            Content::File(path) if self.name.contains(' ') && !path.exists() => {
                bail!("there is no such file; to parse these words, use --text")
            }
            Content::File(path) => Box::new(std::fs::File::open(path)?),
        })
    }

    pub fn documents(self, options: &Parse) -> Box<dyn Iterator<Item = Document>> {
        let max_bytes = Limits::bytes_for(options.limits.max_text_chars as usize);
        let input = match self.open() {
            Ok(reader) if self.kind == Kind::Jsonl => {
                return Box::new(self.records(
                    reader,
                    options.markup.unwrap_or_default(),
                    max_bytes,
                ));
            }
            reader => reader.and_then(|reader| {
                let mut bytes = Vec::new();
                reader.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
                ensure!(bytes.len() <= max_bytes, TOO_LARGE);
                self.inputs(decode(&bytes)?, options)
            }),
        };
        let origin = Origin {
            id: self.name.clone().into(),
            file: self.name.clone(),
            place: self.name,
            stem: self.stem,
        };
        Box::new(std::iter::once(Document { origin, input }))
    }

    fn inputs(&self, text: String, options: &Parse) -> Result<Vec<Input>> {
        let Kind::Text(markup) = self.kind else {
            let documents = Input::from_conllu(&text)?;
            ensure!(
                documents.len() == 1 || options.format == Some(Format::Conllu),
                "it holds {} documents, which only --format conllu can write as one; split it at its newdoc lines",
                documents.len()
            );
            return Ok(documents);
        };
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        Ok(vec![match options.edus {
            true => Input::Edus(lines.map(str::to_owned).collect()),
            false => Input::marked_up(text, options.markup.unwrap_or(markup)),
        }])
    }

    fn records(
        self,
        reader: Box<dyn Read>,
        markup: Markup,
        max_bytes: usize,
    ) -> impl Iterator<Item = Document> {
        let mut reader = BufReader::new(
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader),
        );
        let mut broken = false;
        let lines = std::iter::from_fn(move || {
            let mut line = Vec::new();
            match reader
                .by_ref()
                .take(if broken { 0 } else { max_bytes as u64 })
                .read_until(b'\n', &mut line)
            {
                Ok(0) => None,
                Ok(length) if length < max_bytes || line.ends_with(b"\n") => Some(Ok(line)),
                Ok(_) => {
                    Some(reader.skip_until(b'\n').map_err(Into::into).and(Err(anyhow!(TOO_LARGE))))
                }
                Err(error) => {
                    // A reader that has failed once may go on failing for ever.
                    broken = true;
                    Some(Err(error.into()))
                }
            }
        });
        let lines = lines
            .zip(1_usize..)
            .filter(|(line, _)| !line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()));
        lines.map(move |(line, number)| {
            let (id, input) = match line.and_then(|line| Record::read(&line)) {
                Ok(Record { id, text: Some(text), edus: None }) => {
                    (id, Ok(Input::marked_up(text, markup)))
                }
                Ok(Record { id, text: None, edus: Some(edus) }) => (id, Ok(Input::Edus(edus))),
                Ok(_) => (None, Err(anyhow!("give exactly one of \"text\" and \"edus\""))),
                Err(error) => (None, Err(error)),
            };
            let place = format!("{}:{number}", self.name);
            let id = id.unwrap_or_else(|| place.clone().into());
            Document {
                origin: Origin {
                    place,
                    id,
                    file: self.name.clone(),
                    stem: self.stem.join(number.to_string()),
                },
                input: input.map(|input| vec![input]),
            }
        })
    }
}

/// Corpora carry fields of their own, which are ignored.
#[derive(Deserialize)]
struct Record {
    id: Option<Value>,
    text: Option<String>,
    edus: Option<Vec<String>>,
}

impl Record {
    fn read(line: &[u8]) -> Result<Self> {
        serde_json::from_str(&decode(line)?)
            .context("it is not a JSON object with \"text\" or \"edus\"")
    }
}
