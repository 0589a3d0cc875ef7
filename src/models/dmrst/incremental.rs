//! The incremental view with cached keys and values, in which a pair costs only the tokens by which
//! it differs from an earlier one.

use anyhow::Result;
use candle_core::Tensor;

use super::{Pair, Parser, Windowed};
use crate::models::{KvCache, Prefix};
use crate::ops::pick;
use crate::rst::PairScores;

/// A pair, and as much of it as the encoder has read.
#[derive(Clone)]
pub struct CachedPair {
    pub pair: Pair,
    read: Prefix,
}

impl From<Pair> for CachedPair {
    fn from(pair: Pair) -> Self {
        Self { pair, read: Prefix::default() }
    }
}

impl CachedPair {
    /// The first EDU alone, as yet unread.
    pub fn left_of(pair: &Pair) -> Self {
        let mut pair = pair.clone();
        pair.tokens.ids.truncate(pair.split);
        pair.tokens.starts.truncate(pair.split);
        // Whether the first EDU closes a paragraph is told by the token after it.
        pair.tokens.after_break.truncate(pair.split + 1);
        pair.into()
    }

    /// `pair` with what it shares of this one already read; `None` if their first EDUs differ.
    pub fn towards(&self, pair: &Pair) -> Option<Self> {
        let own = &self.pair.tokens;
        let other = &pair.tokens;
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
    /// The most tokens in a [`CachedPair`] in the incremental view.
    pub fn longest_cached_pair(&self) -> usize {
        self.windowed.encoder.max_length() - 1
    }

    /// Scores for each pair with two sides, in whichever view it asks for. Pairs in the full view
    /// join the pass of those in the incremental one, unless they need several windows.
    pub fn judge_cached(
        &self,
        cache: &mut KvCache,
        batch: &mut [CachedPair],
    ) -> Result<Vec<Option<PairScores>>> {
        let has_pass = batch.iter().any(|own| own.pair.incremental);
        let joins = |pair: &Pair| {
            pair.incremental || (has_pass && self.bounds(pair.tokens.len()).len() == 1)
        };
        let (mut cached, apart): (Vec<_>, Vec<_>) =
            batch.iter_mut().partition(|own| joins(&own.pair));
        let mut judged =
            self.judge(&apart.iter().map(|own| &own.pair).collect::<Vec<_>>())?.into_iter();
        let mut read =
            if has_pass { self.read_on(cache, &mut cached)? } else { Vec::new() }.into_iter();
        let scores = batch.iter().map(|CachedPair { pair, .. }| match joins(pair) {
            true => (pair.tokens.len() > pair.split).then(|| read.next()).flatten(),
            false => judged.next(),
        });
        let scores = scores.collect();
        // What the full view has read is of no further use.
        batch
            .iter_mut()
            .filter(|own| !own.pair.incremental)
            .for_each(|own| own.read = Prefix::default());
        Ok(scores)
    }

    /// Reads the rest of each pair, and judges those with two sides.
    fn read_on(
        &self,
        cache: &mut KvCache,
        batch: &mut [&mut CachedPair],
    ) -> Result<Vec<PairScores>> {
        let Windowed { encoder, frame, break_marks, .. } = &self.windowed;
        let opening = frame.map(|(before, _)| before);
        let closing = frame.map(|(_, after)| after);
        let first = opening.iter().len();
        let mut unread = Vec::new();
        let mut marks = Vec::new();
        for CachedPair { pair: Pair { tokens, incremental, .. }, read } in
            batch.iter().map(|own| &**own)
        {
            let own =
                (0..tokens.len()).map(|token| (tokens.ids[token], tokens.paragraph_mark(token)));
            let [opening, closing] =
                [opening, closing.filter(|_| !incremental)].map(|id| id.map(|id| (id, 0)));
            let (ids, own): (Vec<_>, Vec<_>) =
                opening.into_iter().chain(own).chain(closing).skip(read.len()).unzip();
            unread.push(ids);
            marks.extend(own);
        }
        let marks = break_marks.as_ref().map(|table| pick(table, marks)).transpose()?;
        let sequences = batch.iter_mut().zip(&unread).map(|(CachedPair { pair, read }, ids)| {
            (read, &ids[..], if pair.incremental { first + pair.split } else { ids.len() })
        });
        let finish = |states: &Tensor| Ok(self.heads.normalise(states)?);
        let states =
            encoder.read(cache, &mut sequences.collect::<Vec<_>>(), marks.as_ref(), finish)?;

        let whole = || batch.iter().filter(|own| own.pair.tokens.len() > own.pair.split);
        let pairs: Vec<&Pair> = whole().map(|own| &own.pair).collect();
        if pairs.is_empty() {
            return Ok(Vec::new());
        }
        let rows = whole()
            .flat_map(|own| own.read.rows().into_iter().skip(first).take(own.pair.tokens.len()));
        self.score(states, &rows.collect::<Vec<_>>(), &pairs)
    }
}
