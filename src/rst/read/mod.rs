//! Treebank files into binary trees. Labels keep the file's own relation names.

mod dis;
mod rs3;

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::{Result, bail, ensure};

pub use dis::dis;
pub use rs3::{rs3, rs4};

use super::{Label, Node, Nuclearity, Tree};

/// The relation that joins the roots of a file that has several.
pub const UNATTACHED: &str = "unattached";

/// A run of EDUs, and its relation to its siblings.
type Child<'a> = (Range<usize>, &'a str);

#[derive(Default)]
struct Builder {
    tree: Tree,
}

impl Builder {
    /// Returns the new EDU. A blank line before its text starts a paragraph.
    fn edu(&mut self, text: &str) -> Result<Range<usize>> {
        let count = self.tree.edus.len();
        let words: Vec<&str> = text.split_whitespace().collect();
        ensure!(!words.is_empty(), "EDU {} is blank", count + 1);
        let lead = &text[..text.len() - text.trim_start().len()];
        let gap = if lead.matches('\n').count() > 1 { "\n\n" } else { " " };
        self.tree.push_edu(gap, &words.join(" "));
        Ok(count..count + 1)
    }

    fn join(
        &mut self,
        left: Range<usize>,
        right: Range<usize>,
        name: &str,
        nuclearity: Nuclearity,
    ) -> Result<Range<usize>> {
        ensure!(
            left.end == right.start,
            "{name} joins EDUs {} and {}, which are not adjacent",
            left.end,
            right.start + 1
        );
        let node = Node::new(left, right, Label::new(name, nuclearity));
        let span = node.span();
        self.tree.nodes.push(node);
        Ok(span)
    }

    /// Joins nuclei, branching to the right.
    fn nuclei(&mut self, mut nuclei: Vec<Child<'_>>) -> Result<Range<usize>> {
        nuclei.sort_by_key(|(span, _)| span.start);
        let Some((mut joined, _)) = nuclei.pop() else { bail!("a relation has no nucleus") };
        for (span, name) in nuclei.into_iter().rev() {
            ensure!(name != "span", "a span has more than one nucleus");
            joined = self.join(span, joined, name, Nuclearity::NN)?;
        }
        Ok(joined)
    }

    /// Attaches satellites from the nearest outwards, those on the right first.
    fn satellites(
        &mut self,
        mut nucleus: Range<usize>,
        mut satellites: Vec<Child<'_>>,
    ) -> Result<Range<usize>> {
        let start = nucleus.start;
        satellites.sort_by_key(|(span, _)| (span.start < start, span.start.abs_diff(start)));
        for (span, name) in satellites {
            nucleus = if span.start < start {
                self.join(span, nucleus, name, Nuclearity::SN)?
            } else {
                self.join(nucleus, span, name, Nuclearity::NS)?
            };
        }
        Ok(nucleus)
    }

    fn finish(mut self, roots: Vec<Range<usize>>) -> Result<Tree> {
        ensure!(!self.tree.edus.is_empty(), "the file has no EDUs");
        self.nuclei(roots.into_iter().map(|root| (root, UNATTACHED)).collect())?;
        self.tree.nodes.sort_by_key(|node| (node.left.start, Reverse(node.right.end)));
        ensure!(self.tree.is_whole(), "some EDUs are not in the tree");
        Ok(self.tree)
    }
}
