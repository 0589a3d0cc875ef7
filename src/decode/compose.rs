//! Writing a passage from a tree. Open leaves are searched for from left to right, each under every
//! relation that it can still make or break.

use std::ops::Range;

use anyhow::Result;

use super::search::{Chance, Constraint, Marks, Search, Shape, SpanPosition};
use super::{Completion, PairEncoding, PairText, Prompt, Scorer, Settings, Target, join_marks};
use crate::punct::Model;
use crate::rst::{PairScores, Tree};
use crate::text::layout;
use crate::text::marks::{is_clause_mark, leading_marks};
use crate::text::spacing::gap;

/// Further drafts, for a passage in which a relation does not hold.
const REWRITES: usize = 2;
/// As much of the given text after a leaf as guides it. The final verdict reads all of it.
const LOOKAHEAD_BYTES: usize = 300;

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

struct Draft {
    passage: Passage,
    /// For each leaf, the passage before it and what was searched out for it.
    leaves: Vec<(Tree, String)>,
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
        let mut best = self.draft(Vec::new(), &[]).await?;
        let mut tokens = best.passage.tokens;
        let mut rejected = Vec::new();
        for _ in 0..REWRITES {
            let Some(leaf) = self.missed(&best.passage).find_map(|node| self.culprit(node)) else {
                break;
            };
            rejected.push((leaf, best.leaves[leaf].1.clone()));
            let draft = self.draft(best.leaves[..=leaf].to_vec(), &rejected).await?;
            tokens += draft.passage.tokens;
            rejected.push((leaf, draft.leaves[leaf].1.clone()));
            if self.missed(&draft.passage).count() < self.missed(&best.passage).count() {
                best = draft;
            }
        }
        Ok(Passage { tokens, ..best.passage })
    }

    fn missed(&self, passage: &Passage) -> impl Iterator<Item = &Planned> {
        self.plan
            .nodes
            .iter()
            .zip(&passage.pair_scores)
            .filter(|(node, scores)| !node.target.holds(scores.as_ref()))
            .map(|(node, _)| node)
    }

    /// The open leaf that has most to do with a node's relation.
    fn culprit(&self, node: &Planned) -> Option<usize> {
        let first = node.shown_on_left.then_some(node.left.start);
        first
            .into_iter()
            .chain(node.right.clone())
            .chain(node.left.clone().rev())
            .find(|&leaf| self.plan.leaves[leaf].is_none())
    }

    /// Writes the last of `leaves` again, and all after it. No leaf opens as its `rejected` texts did.
    async fn draft(
        &self,
        mut leaves: Vec<(Tree, String)>,
        rejected: &[(usize, String)],
    ) -> Result<Draft> {
        let mut tree = leaves.pop().unwrap_or_default().0;
        let mut tokens = 0;
        for (leaf, given) in self.plan.leaves.iter().enumerate().skip(leaves.len()) {
            leaves.push((tree.clone(), String::new()));
            if let Some(text) = given {
                if leading_marks(text) > 0 {
                    self.take_back_mark(&mut tree);
                }
                tree.push_edu(gap(&tree.text, text), text);
                continue;
            }
            let taken =
                rejected.iter().filter(|(place, _)| *place == leaf).map(|(_, text)| text.clone());
            let completion = self
                .write_leaf(&mut tree, leaf, &taken.collect::<Vec<_>>(), !rejected.is_empty())
                .await?;
            (tokens, leaves[leaf].1) = (tokens + completion.tokens, completion.text);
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
        Ok(Draft { passage: Passage { tree, pair_scores, tokens }, leaves })
    }

    /// With `mends`, it also tries to turn the relations around it that do not hold so far.
    async fn write_leaf(
        &self,
        tree: &mut Tree,
        leaf: usize,
        taken: &[String],
        mends: bool,
    ) -> Result<Completion> {
        // The mark between two open leaves is chosen with the second's first word.
        let taken_back = self.take_back_mark(tree);

        let shown_here = |node: &Planned| node.shown_on_left && node.left.start == leaf;
        let is_marked = self.plan.nodes.iter().any(shown_here);
        let shape = Shape {
            opens_with: if taken_back.is_some() { Marks::Any } else { Marks::None },
            ends_with: match self.plan.leaves.get(leaf + 1) {
                Some(None) => Marks::Any,
                Some(Some(next)) if next.starts_with(char::is_lowercase) => Marks::ClauseMark,
                Some(Some(next)) if is_marked || !next.starts_with(char::is_uppercase) => {
                    Marks::Any
                }
                _ => Marks::Stop,
            },
            least_words: if is_marked { 2 } else { 4 },
        };
        let rights: Vec<Option<String>> =
            self.plan.nodes.iter().map(|node| self.given_start(&node.right)).collect();
        let start = |edu: usize| tree.edus.get(edu).map_or(tree.text.len(), |edu| edu.start);
        let mut constraints = Vec::new();
        for (node, right) in self.plan.nodes.iter().zip(&rights) {
            let position = if node.right.start == leaf {
                SpanPosition::OpensRight
            } else if node.right.contains(&leaf) {
                SpanPosition::ContinuesRight(
                    tree.edus[node.left.end - 1].end - start(node.left.start),
                )
            } else if shown_here(node) || (node.left.end == leaf + 1 && right.is_some()) {
                SpanPosition::Left(right.as_deref())
            } else {
                continue;
            };
            constraints.push(Constraint {
                target: &node.target,
                before: &tree.text[start(node.left.start)..],
                position,
            });
        }
        // A leaf in the middle of a span must not break its relation, and can seldom mend it.
        let is_optional = |constraint: &Constraint| {
            !mends && matches!(constraint.position, SpanPosition::ContinuesRight(_))
        };
        let so_far: Vec<_> =
            constraints.iter().filter(|own| is_optional(own)).map(|own| own.pair("")).collect();
        let mut pair_scores = self.scorer.judge(&so_far).await?.into_iter();
        constraints.retain(|own| {
            !is_optional(own) || own.target.holds(pair_scores.next().flatten().as_ref())
        });
        // The relation that the leaf opens comes first, as the one that a trace reports.
        constraints.sort_by_key(|constraint| !constraint.opens_right());
        let prompt = Prompt::new(self.context, &tree.text);
        let search = Search::new(self.scorer, self.settings, &prompt, shape).await?.gentle();
        let chance = self.chance.map(|chance| Chance {
            draw: (leaf + self.plan.leaves.len() * taken.len()) as u64,
            ..chance
        });
        let completion = search.find(&constraints, chance, taken).await?;

        let (marks, body) = completion.text.split_at(leading_marks(&completion.text));
        tree.text.extend(taken_back.filter(|_| body.is_empty()));
        tree.text.push_str(marks);
        if let Some(last) = tree.edus.last_mut() {
            last.end = tree.text.len();
        }
        let words = layout::trim(body, 0..body.len());
        tree.push_edu(&body[..words.start], &body[words]);
        Ok(completion)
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
            .then(|| format!(" {}", &text[..text.floor_char_boundary(LOOKAHEAD_BYTES)]))
    }
}
