//! Writing a passage from a tree. Each open leaf is searched for once, from left to right.

use std::ops::Range;

use anyhow::Result;

use super::openings::Cues;
use super::search::{Chance, Constraint, Gap, Search, Side};
use super::{PairEncoding, PairText, Prompt, Scorer, Settings, Target, join_marks};
use crate::punct::Model;
use crate::rst::{PairScores, Tree};
use crate::text::layout;
use crate::text::marks::{comma_and_stop, is_clause_mark, leading_marks};
use crate::text::sentences::likely_starts;
use crate::text::spacing::gap;

/// As much of the given text after a leaf as guides it. The final verdict reads all of it.
const LOOKAHEAD_BYTES: usize = 300;
/// The leaves before one that the parser reads with it, so that no leaf costs more than another.
const LOOKBACK_LEAVES: usize = 3;
/// A relation over more leaves joins sentences, so that none runs on.
const SENTENCE_LEAVES: usize = 3;

pub struct Plan {
    /// Each leaf's text, if it is given.
    pub leaves: Vec<Option<String>>,
    /// Root first and depth first.
    pub nodes: Vec<Planned>,
}

pub struct Planned {
    pub left: Range<usize>,
    pub right: Range<usize>,
    pub target: Target,
    pub cues: Cues,
    /// Whether it is the left side that must show the relation, as a condition that comes first does.
    pub shown_on_left: bool,
}

pub struct Passage {
    /// Its EDUs are the plan's leaves. It has no nodes.
    pub tree: Tree,
    /// One for each node of the plan, on its two sides as two EDUs.
    pub pair_scores: Vec<Option<PairScores>>,
    pub tokens: usize,
}

pub struct Composer<'a, S> {
    pub scorer: &'a S,
    pub settings: Settings,
    pub chance: Option<Chance>,
    /// Text before the passage that only the language model sees.
    pub context: &'a str,
    pub plan: &'a Plan,
    /// Its channel mends the marks where leaves meet.
    pub punctuation: Option<&'a Model>,
}

impl<S: Scorer> Composer<'_, S> {
    pub async fn write(&self) -> Result<Passage> {
        let mut tree = Tree::default();
        let mut tokens = 0;
        for (leaf, given) in self.plan.leaves.iter().enumerate() {
            match given {
                Some(text) => tree.push_edu(gap(&tree.text, text), text),
                None => tokens += self.write_leaf(&mut tree, leaf).await?,
            }
        }
        if let Some(model) = self.punctuation {
            tree = join_marks::mend(&tree, model);
        }
        let pair = |node: &Planned| {
            let left = tree.extent(&node.left);
            let right = tree.extent(&node.right);
            PairText::new(
                &tree.text[left.clone()],
                &tree.text[left.end..right.end],
                PairEncoding::Apart,
            )
        };
        let pair_scores =
            self.scorer.judge(&self.plan.nodes.iter().map(pair).collect::<Vec<_>>()).await?;
        Ok(Passage { tree, pair_scores, tokens })
    }

    /// Returns the number of its tokens.
    async fn write_leaf(&self, tree: &mut Tree, leaf: usize) -> Result<usize> {
        let Plan { leaves, nodes } = self.plan;
        let is_preposed = |leaf: usize| {
            nodes
                .iter()
                .any(|node| node.shown_on_left && node.left.len() <= 2 && node.left.contains(&leaf))
        };
        let joins_sentences = nodes.iter().any(|node| {
            node.right.start == leaf
                && node.right.end - node.left.start > SENTENCE_LEAVES
                && !is_preposed(leaf - 1)
        });
        // Otherwise the mark between two open leaves is chosen with the second's first word.
        let taken_back = if joins_sentences { None } else { self.take_back_mark(tree) };
        let [comma, stop] = comma_and_stop(&tree.text);
        let marks: &[&str] = match taken_back {
            None => &[],
            Some(_) if is_preposed(leaf - 1) => &[comma],
            Some(_) => &[comma, stop],
        };
        let following = self.given_start(&(leaf + 1..leaves.len()));
        let gap = Gap { marks, is_clause: is_preposed(leaf), following: following.as_deref() };

        let rights: Vec<_> = nodes.iter().map(|node| self.given_start(&node.right)).collect();
        let mut constraints = Vec::new();
        for (Planned { left, right, target, cues, shown_on_left }, given) in
            nodes.iter().zip(&rights)
        {
            let first = left.start.max(leaf.saturating_sub(LOOKBACK_LEAVES));
            let before = tree.edus.get(first).map_or("", |edu| &tree.text[edu.start..]);
            let sides = [
                (right.start == leaf).then_some(Side::Right),
                (*shown_on_left && left.start == leaf).then_some(Side::Preposed),
                given.as_deref().filter(|_| left.end == leaf + 1).map(Side::Left),
            ];
            let constraint = |side| Constraint { target: Some(target), cues, before, side };
            constraints.extend(sides.into_iter().flatten().map(constraint));
        }
        let prompt = self.prompt(&tree.text, following.as_deref());
        let search = Search::new(self.scorer, self.settings, &prompt, gap).await?;
        let chance = self.chance.map(|chance| Chance { draw: leaf as u32, ..chance });
        let completion = search.find(&constraints, chance, 1).await?.remove(0);

        let (marks, body) = completion.text.split_at(leading_marks(&completion.text));
        tree.text.extend(taken_back.filter(|_| body.is_empty()));
        tree.text.push_str(marks);
        if let Some(last) = tree.edus.last_mut() {
            last.end = tree.text.len();
        }
        let words = layout::trim(body, 0..body.len());
        tree.push_edu(&body[..words.start], &body[words]);
        Ok(completion.tokens)
    }

    /// A causal model sees the text that must follow only if it comes first, so it is shown the gap,
    /// and then the last sentence again.
    fn prompt(&self, written: &str, following: Option<&str>) -> Prompt {
        let Some(following) = following else { return Prompt::new(self.context, written) };
        let whole = Prompt::new(self.context, written).text;
        let near = &whole[whole.ceil_char_boundary(whole.len().saturating_sub(LOOKAHEAD_BYTES))..];
        let sentence = &near[likely_starts(near).last().unwrap_or(0)..];
        Prompt::new(&format!("{whole} …{following}\n\n"), sentence)
    }

    /// Removes the plain mark that the last leaf was written with, if it has one.
    fn take_back_mark(&self, tree: &mut Tree) -> Option<char> {
        let last =
            tree.edus.len().checked_sub(1).filter(|&last| self.plan.leaves[last].is_none())?;
        let mark = tree.edu(last).chars().next_back().filter(|&c| c == '.' || is_clause_mark(c))?;
        tree.edus[last].end -= mark.len_utf8();
        tree.text.pop()
    }

    /// The given text that a span starts with, after the space that it needs.
    fn given_start(&self, span: &Range<usize>) -> Option<String> {
        let given: Vec<&str> =
            self.plan.leaves[span.clone()].iter().map_while(Option::as_deref).collect();
        let text = given.join(" ");
        (!text.is_empty())
            .then(|| [gap("a", &text), &text[..text.floor_char_boundary(LOOKAHEAD_BYTES)]].concat())
    }
}
