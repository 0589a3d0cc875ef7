//! Scores of an opening after any text, which are made once for all requests.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::RequestContext;
use super::pairs::UNWRITTEN;
use crate::decode::{PairScorer, PairText};
use crate::models::dmrst::Pair;
use crate::rst::PairScores;
use crate::text::Tokens;

/// Guesses that all requests share, at about 250 bytes each.
const GUESSES_KEPT: usize = 100_000;

/// The first EDU's last mark, and the second's text.
type GuessKey = (Option<char>, String);

#[derive(Default)]
pub struct Guesses(Mutex<HashMap<GuessKey, PairScores>>);

impl Guesses {
    fn lock(&self) -> MutexGuard<'_, HashMap<GuessKey, PairScores>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RequestContext<'_> {
    pub(super) async fn recall_or_guess(
        &self,
        pairs: &[PairText],
    ) -> Result<Vec<Option<PairScores>>> {
        let mut guesses = vec![None; pairs.len()];
        let mut fresh = Vec::new();
        let mut waiting = pairs.iter().enumerate().peekable();
        while let Some((at, PairText { text, cut, .. })) = waiting.next() {
            let mark = text[..*cut].chars().next_back().filter(|last| !last.is_alphanumeric());
            let key = (mark, text[*cut..].to_owned());
            guesses[at] = self.guesses.lock().get(&key).cloned();
            fresh.extend(guesses[at].is_none().then_some((at, key)));
            // A few at a time, so that they hold little of the cache and others can use them soon.
            if fresh.len() == self.free_tokens() || (waiting.peek().is_none() && !fresh.is_empty())
            {
                let (places, keys): (Vec<_>, Vec<_>) = fresh.drain(..).unzip();
                let made = self.make_guesses(keys).await?;
                places.into_iter().zip(made).for_each(|(at, guess)| guesses[at] = guess);
            }
        }
        Ok(guesses)
    }

    /// Hidden tokens and `mark` as the first EDU, and `right` as the second.
    fn pair_after_anything(&self, mark: Option<char>, right: &str) -> Result<Option<Pair>> {
        let mut tokens = Tokens::default();
        let mask = std::iter::repeat_n(self.parser.mask_token(), UNWRITTEN);
        let mark = self.tokens(&String::from_iter(mark), &[])?.ids.pop();
        mask.chain(mark).for_each(|id| tokens.push(id));
        let split = tokens.len();
        self.tokens(right, &[])?.ids.into_iter().for_each(|id| tokens.push(id));
        Ok(Pair::new(split, tokens))
    }

    async fn make_guesses(&self, keys: Vec<GuessKey>) -> Result<Vec<Option<PairScores>>> {
        let pairs = keys.iter().map(|(mark, right)| self.pair_after_anything(*mark, right));
        let pairs: Vec<_> = pairs.collect::<Result<_>>()?;
        let answers = self.propose_pairs(pairs.clone(), vec![None; keys.len()]).await?;
        // They are not counted as this request's work, which must not depend on who came first.
        for pair in pairs.into_iter().flatten() {
            self.answers
                .borrow_mut()
                .remove(&Pair { incremental: self.parser.config.incremental, ..pair });
        }
        let mut known = self.guesses.lock();
        if known.len() > GUESSES_KEPT {
            known.clear();
        }
        let guesses: Vec<_> = answers.into_iter().map(|(guess, _)| guess).collect();
        known.extend(
            keys.into_iter().zip(&guesses).filter_map(|(key, guess)| Some((key, guess.clone()?))),
        );
        Ok(guesses)
    }
}
