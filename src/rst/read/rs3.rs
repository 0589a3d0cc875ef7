//! RSTTool's and rstWeb's XML: `.rs3`, and `.rs4`, whose secondary edges are ignored.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use anyhow::{Context, Result, bail};
use roxmltree::{Document, Node};

use super::{Builder, Child};
use crate::rst::Tree;
use crate::text::layout;

pub fn rs3(xml: &str) -> Result<Tree> {
    rs4(xml, &[])
}

/// The tree with its signals of the given types or subtypes.
pub fn rs4(xml: &str, kinds: &[String]) -> Result<Tree> {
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
    let mut queue = roots.clone();
    let mut order = Vec::new();
    while let Some(element) = queue.pop() {
        let below = children.remove(&Some(id(element)?)).unwrap_or_default();
        queue.extend(&below);
        order.push((element, below));
    }
    // For each element, the EDU that opens the right side of its relation to its siblings.
    let mut cuts: HashMap<&str, usize> = HashMap::new();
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
        let first = nuclei.iter().map(|(span, _)| span.start).min().unwrap_or_default();
        for (child, span) in
            below.iter().filter_map(|child| spans.get_key_value(child.attribute("id")?))
        {
            cuts.insert(child, if span.start <= first { span.end } else { span.start });
        }
        let span =
            builder.nuclei(nuclei).and_then(|nucleus| builder.satellites(nucleus, satellites));
        spans.insert(own, span.with_context(|| format!("at the element with id {own}"))?);
    }
    let mut tree = builder
        .finish(roots.iter().filter_map(|root| spans.remove(root.attribute("id")?)).collect())?;
    let is_wanted = |signal: &Node| {
        let names = ["type", "subtype"].map(|key| signal.attribute(key));
        kinds.iter().any(|kind| names.contains(&Some(kind)))
    };
    add_signals(&mut tree, named("signal").filter(is_wanted), &cuts)?;
    Ok(tree)
}

/// A signal lists its words by their numbers in the whole text, from 1.
fn add_signals<'a>(
    tree: &mut Tree,
    signals: impl Iterator<Item = Node<'a, 'a>>,
    cuts: &HashMap<&str, usize>,
) -> Result<()> {
    let words = layout::words(&tree.text);
    let nodes: HashMap<usize, usize> =
        tree.nodes.iter().map(|node| node.right.start).zip(0..).collect();
    let mut marking = BTreeMap::new();
    for signal in signals {
        let cut = signal.attribute("source").and_then(|source| cuts.get(source));
        let Some(&node) = cut.and_then(|cut| nodes.get(cut)) else { continue };
        for number in signal.attribute("tokens").unwrap_or_default().split_terminator(',') {
            let place =
                number.trim().parse::<usize>().ok().and_then(|number| number.checked_sub(1));
            let place = place.filter(|&place| place < words.len());
            marking.insert(
                place.with_context(|| {
                    format!("a signal names the word {number}, which the text lacks")
                })?,
                node,
            );
        }
    }
    marking.into_iter().for_each(|(word, node)| tree.add_signal(node, words[word].bytes.clone()));
    Ok(())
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
