//! The incremental view with cached keys and values, in which a pair costs only the tokens by which
//! it differs from an earlier one.

use anyhow::Result;

use super::{Pair, Parser, pick, probabilities};
use crate::models::{KvCache, Prefix};

/// A pair, and as much of it as the encoder has read.
#[derive(Clone)]
pub struct Glance {
    pub pair: Pair,
    read: Prefix,
}

impl Glance {
    /// The first EDU alone, as yet unread.
    pub fn left_of(pair: &Pair) -> Self {
        let mut pair = pair.clone();
        pair.tokens.ids.truncate(pair.split);
        pair.tokens.starts.truncate(pair.split);
        // Whether the first EDU closes a paragraph is told by the token after it.
        pair.tokens.after_break.truncate(pair.split + 1);
        Self { pair, read: Prefix::default() }
    }

    /// `pair` with what it shares of this one already read; `None` if their first EDUs differ.
    pub fn towards(&self, pair: &Pair) -> Option<Self> {
        let (own, other) = (&self.pair.tokens, &pair.tokens);
        let same = |&at: &usize| {
            own.ids[at] == other.ids[at] && own.paragraph_mark(at) == other.paragraph_mark(at)
        };
        // The last token is always read, so that no sequence of a pass is empty.
        let shared = (0..own.len().min(other.len() - 1)).take_while(same).count();
        (self.pair.split == pair.split && shared >= pair.split).then(|| Self {
            pair: pair.clone(),
            read: self.read.first(self.read.len() + shared - own.len()),
        })
    }

    /// Roughly, the tokens that are still to be read.
    pub fn unread(&self) -> usize {
        (self.pair.tokens.len() + 1).saturating_sub(self.read.len())
    }
}

impl Parser {
    /// The most tokens in a [`Glance`].
    pub fn longest_glance(&self) -> usize {
        self.encoder.max_length() - 1
    }

    /// Reads the rest of each pair, and gives the labels' probabilities for those with two sides.
    pub fn glance(
        &self,
        cache: &mut KvCache,
        glances: &mut [Glance],
    ) -> Result<Vec<Option<Vec<f32>>>> {
        let opening: Vec<u32> = self.frame.iter().map(|(before, _)| *before).collect();
        let (mut unread, mut marks) = (Vec::new(), Vec::new());
        for Glance { pair: Pair { tokens, .. }, read } in &*glances {
            let own = (0..tokens.len()).map(|token| tokens.paragraph_mark(token));
            marks.extend(opening.iter().map(|_| 0).chain(own).skip(read.len()));
            unread.push([&opening[..], &tokens.ids].concat().split_off(read.len()));
        }
        let marks = self.paragraph_marks.as_ref().map(|table| pick(table, marks)).transpose()?;
        let mut sequences: Vec<_> = glances
            .iter_mut()
            .zip(&unread)
            .map(|(Glance { pair, read }, ids)| (read, &ids[..], opening.len() + pair.split))
            .collect();
        self.encoder.read(cache, &mut sequences, marks.as_ref())?;

        let two_sided = |glance: &&Glance| glance.pair.tokens.len() > glance.pair.split;
        let whole = || glances.iter().filter(two_sided);
        let pairs: Vec<&Pair> = whole().map(|glance| &glance.pair).collect();
        let mut labels = Vec::new().into_iter();
        if !pairs.is_empty() {
            let rows = whole().flat_map(|glance| glance.read.rows().split_off(opening.len()));
            let states = self.heads.normalise(&self.encoder.recall(cache, rows.collect())?)?;
            labels = probabilities(&self.pair_logits(&states, &pairs)?)?.into_iter();
        }
        Ok(glances
            .iter()
            .map(|glance| two_sided(&glance).then(|| labels.next()).flatten())
            .collect())
    }
}
