//! The incremental view with cached keys and values, in which a pair costs only the tokens by which
//! it differs from an earlier one.

use anyhow::Result;
use candle_core::Tensor;

use super::{Pair, Parser, Verdict, Windowed, pick};
use crate::models::{KvCache, Prefix};

/// A pair, and as much of it as the encoder has read.
#[derive(Clone)]
pub struct Glance {
    pub pair: Pair,
    read: Prefix,
}

impl From<Pair> for Glance {
    fn from(pair: Pair) -> Self {
        Self { pair, read: Prefix::default() }
    }
}

impl Glance {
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
    /// The most tokens in a [`Glance`] in the incremental view.
    pub fn longest_glance(&self) -> usize {
        self.windowed.encoder.max_length() - 1
    }

    /// A verdict for each pair with two sides, in whichever view it asks for. Pairs in the full view
    /// join the pass of those in the incremental one, unless they need several windows.
    pub fn consider(
        &self,
        cache: &mut KvCache,
        glances: &mut [Glance],
    ) -> Result<Vec<Option<Verdict>>> {
        let has_pass = glances.iter().any(|glance| glance.pair.incremental);
        let joins = |pair: &Pair| {
            pair.incremental || (has_pass && self.windows(pair.tokens.len()).len() == 1)
        };
        let (mut cached, apart): (Vec<_>, Vec<_>) =
            glances.iter_mut().partition(|glance| joins(&glance.pair));
        let mut judged =
            self.judge(&apart.iter().map(|glance| &glance.pair).collect::<Vec<_>>())?.into_iter();
        let mut read =
            if has_pass { self.read_on(cache, &mut cached)? } else { Vec::new() }.into_iter();
        let verdicts = glances.iter().map(|Glance { pair, .. }| match joins(pair) {
            true => (pair.tokens.len() > pair.split).then(|| read.next()).flatten(),
            false => judged.next(),
        });
        let verdicts = verdicts.collect();
        // What the full view has read is of no further use.
        glances
            .iter_mut()
            .filter(|own| !own.pair.incremental)
            .for_each(|own| own.read = Prefix::default());
        Ok(verdicts)
    }

    /// Reads the rest of each pair, and judges those with two sides.
    fn read_on(&self, cache: &mut KvCache, glances: &mut [&mut Glance]) -> Result<Vec<Verdict>> {
        let Windowed { encoder, frame, break_marks } = &self.windowed;
        let (opening, closing) = (frame.map(|(before, _)| before), frame.map(|(_, after)| after));
        let (first, mut unread, mut marks) = (opening.iter().len(), Vec::new(), Vec::new());
        for Glance { pair: Pair { tokens, incremental, .. }, read } in
            glances.iter().map(|own| &**own)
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
        let sequences = glances.iter_mut().zip(&unread).map(|(Glance { pair, read }, ids)| {
            (read, &ids[..], if pair.incremental { first + pair.split } else { ids.len() })
        });
        let finish = |states: &Tensor| Ok(self.heads.normalise(states)?);
        let states =
            encoder.read(cache, &mut sequences.collect::<Vec<_>>(), marks.as_ref(), finish)?;

        let whole = || glances.iter().filter(|glance| glance.pair.tokens.len() > glance.pair.split);
        let pairs: Vec<&Pair> = whole().map(|glance| &glance.pair).collect();
        if pairs.is_empty() {
            return Ok(Vec::new());
        }
        let rows = whole()
            .flat_map(|own| own.read.rows().into_iter().skip(first).take(own.pair.tokens.len()));
        self.verdicts(states, &rows.collect::<Vec<_>>(), &pairs)
    }
}
