//! The RST Discourse Treebank's bracketed format.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::{Builder, Child};
use crate::rst::Tree;

/// A constituent whose closing bracket is still to come.
#[derive(Default)]
struct Open<'a> {
    is_satellite: bool,
    relation: &'a str,
    nuclei: Vec<Child<'a>>,
    satellites: Vec<Child<'a>>,
}

pub fn dis(source: &str) -> Result<Tree> {
    let mut builder = Builder::default();
    let mut rest = source;
    match read(&mut builder, &mut rest) {
        Ok(roots) => builder.finish(roots),
        Err(error) => {
            let line = source[..source.len() - rest.len()].matches('\n').count() + 1;
            Err(error.context(format!("on line {line}")))
        }
    }
}

fn read(builder: &mut Builder, rest: &mut &str) -> Result<Vec<Range<usize>>> {
    let mut stack = Vec::<Open>::new();
    let mut roots = Vec::new();
    loop {
        *rest = rest.trim_start();
        if rest.is_empty() {
            ensure!(stack.is_empty(), "the file ends inside a bracket");
            return Ok(roots);
        }
        if let Some(after) = rest.strip_prefix(')') {
            let done = stack.pop().context("a bracket closes that was never opened")?;
            let nucleus = builder.nuclei(done.nuclei)?;
            let span = builder.satellites(nucleus, done.satellites)?;
            match stack.last_mut() {
                Some(parent) if done.is_satellite => parent.satellites.push((span, done.relation)),
                Some(parent) => parent.nuclei.push((span, done.relation)),
                None => roots.push(span),
            }
            *rest = after;
            continue;
        }
        let inner = rest.strip_prefix('(').context("expected a bracket")?.trim_start();
        let (key, after) =
            inner.split_at(inner.find(|c: char| !c.is_alphanumeric()).unwrap_or(inner.len()));
        *rest = match (key.to_ascii_lowercase().as_str(), stack.last_mut()) {
            (role @ ("root" | "nucleus" | "satellite"), _) => {
                stack.push(Open { is_satellite: role == "satellite", ..Open::default() });
                after
            }
            ("text", Some(open)) => {
                // The text holds unescaped brackets, so only its own closing mark ends it.
                let quoted =
                    after.trim_start().strip_prefix("_!").and_then(|text| text.split_once("_!)"));
                let (text, after) = quoted.context("text must lie between _! and _!)")?;
                open.nuclei.push((builder.edu(text)?, "span"));
                after
            }
            (key @ ("span" | "leaf" | "rel2par" | "prom"), Some(open)) => {
                let (value, after) =
                    after.split_once(')').context("the file ends inside a bracket")?;
                if key == "rel2par" {
                    open.relation = value.trim();
                }
                after
            }
            _ => bail!("unexpected ({key}"),
        };
    }
}
