//! RSTTool's and rstWeb's XML: `.rs3`, and `.rs4`, whose signals and secondary edges are ignored.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use anyhow::{Context, Result, bail};
use roxmltree::{Document, Node};

use super::{Builder, Child};
use crate::rst::Tree;

pub fn rs3(xml: &str) -> Result<Tree> {
    let document = Document::parse(xml)?;
    let named =
        |tag: &'static str| document.descendants().filter(move |node| node.has_tag_name(tag));
    let multinuclear: HashSet<&str> = named("rel")
        .filter(|rel| rel.attribute("type") == Some("multinuc"))
        .filter_map(|rel| rel.attribute("name"))
        .collect();

    let mut builder = Builder::default();
    let mut spans: HashMap<&str, Range<usize>> = HashMap::new();
    for segment in named("segment") {
        spans.insert(id(segment)?, builder.edu(segment.text().unwrap_or_default())?);
    }
    let mut children: HashMap<Option<&str>, Vec<Node>> = HashMap::new();
    for element in named("segment").chain(named("group")) {
        children.entry(element.attribute("parent")).or_default().push(element);
    }

    // Parents before children; the reverse of that resolves children first.
    let roots = children.remove(&None).unwrap_or_default();
    let (mut queue, mut order) = (roots.clone(), Vec::new());
    while let Some(element) = queue.pop() {
        let below = children.remove(&Some(id(element)?)).unwrap_or_default();
        queue.extend(&below);
        order.push((element, below));
    }
    for (element, below) in order.into_iter().rev() {
        let own = id(element)?;
        let is_multinuclear = element.attribute("type") == Some("multinuc");
        let (mut nuclei, satellites): (Vec<Child>, Vec<Child>) = below
            .iter()
            .filter_map(|child| {
                Some((
                    spans.get(child.attribute("id")?)?.clone(),
                    child.attribute("relname").unwrap_or("span"),
                ))
            })
            .partition(|(_, name)| {
                *name == "span" || (is_multinuclear && multinuclear.contains(name))
            });
        nuclei.extend(spans.remove(own).map(|edu| (edu, "span")));
        if nuclei.is_empty() && satellites.is_empty() {
            continue;
        }
        let span =
            builder.nuclei(nuclei).and_then(|nucleus| builder.satellites(nucleus, satellites));
        spans.insert(own, span.with_context(|| format!("at the element with id {own}"))?);
    }
    builder.finish(roots.iter().filter_map(|root| spans.remove(root.attribute("id")?)).collect())
}

fn id<'a>(element: Node<'a, '_>) -> Result<&'a str> {
    match element.attribute("id") {
        Some(id) => Ok(id),
        None => bail!(
            "the element at {} has no id",
            element.document().text_pos_at(element.range().start)
        ),
    }
}
