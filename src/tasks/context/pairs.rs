//! Pairs of texts on their way to the parser.

use anyhow::{Context, Result};

use super::RequestContext;
use crate::decode::{PairEncoding, PairScorer, PairText};
use crate::models::dmrst::{CachedPair, Pair};
use crate::rst::PairScores;
use crate::text::Tokens;

/// Proposals see this many of the first EDU's last tokens. Final scores see them all.
const PROPOSAL_LEFT: usize = 96;
/// One for each mark that a first EDU may end in.
const LEFTS_KEPT: usize = 8;
/// Hidden tokens that stand for an unwritten EDU.
const UNWRITTEN: usize = 4;

impl RequestContext<'_> {
    pub fn pairs_scored(&self) -> usize {
        self.answers.borrow().len()
    }

    fn tokens(&self, text: &str, cuts: &[usize]) -> Result<Tokens> {
        self.tokenizer.borrow_mut().tokenise(text, cuts)
    }

    fn pair(&self, &PairText { ref text, cut, encoding }: &PairText) -> Result<Option<Pair>> {
        if encoding == PairEncoding::Joined {
            return Ok(Pair::new(self.tokens(&text[..cut], &[])?.len(), self.tokens(text, &[])?));
        }
        let mut tokens = self.tokens(text, &[cut])?;
        let split = tokens.at([cut])[0];
        if encoding == PairEncoding::Unwritten {
            (0..UNWRITTEN).for_each(|_| tokens.push(self.parser.mask_token()));
        }
        Ok(Pair::new(split, tokens))
    }

    fn known(&self, pair: &Option<Pair>) -> Option<PairScores> {
        self.answers.borrow().get(pair.as_ref()?).cloned()
    }

    fn is_fresh(&self, pair: &Pair) -> bool {
        !self.answers.borrow().contains_key(pair)
    }

    /// In the full view.
    async fn judge_pairs(&self, pairs: &[Option<Pair>]) -> Result<Vec<Option<PairScores>>> {
        let fresh = pairs.iter().flatten().filter(|pair| self.is_fresh(pair));
        self.ask(fresh.cloned().map(CachedPair::from).collect()).await?;
        Ok(pairs.iter().map(|pair| self.known(pair)).collect())
    }

    /// Keeps the scores.
    async fn ask(&self, pairs: Vec<CachedPair>) -> Result<()> {
        let answers = self.caller.ask(pairs).await?.into_iter();
        let scores = answers.filter_map(|(read, scores)| Some((read.pair, scores?)));
        self.answers.borrow_mut().extend(scores);
        Ok(())
    }

    /// `pair` with as much already read as an earlier first EDU allows.
    async fn resume(&self, pair: &Pair) -> Result<CachedPair> {
        let known = self.lefts.borrow().iter().find_map(|own| own.towards(pair));
        if let Some(cached) = known {
            return Ok(cached);
        }
        let (left, _) = self.caller.ask_one(CachedPair::left_of(pair)).await?;
        let cached = left.towards(pair);
        let mut lefts = self.lefts.borrow_mut();
        lefts.retain(|other| other.pair != left.pair);
        lefts.insert(0, left);
        lefts.truncate(LEFTS_KEPT);
        cached.context("a pair does not follow from its own first EDU")
    }
}

impl PairScorer for RequestContext<'_> {
    async fn judge(&self, pairs: &[PairText]) -> Result<Vec<Option<PairScores>>> {
        let pairs = pairs.iter().map(|pair| self.pair(pair));
        self.judge_pairs(&pairs.collect::<Result<Vec<_>>>()?).await
    }

    /// In the incremental view, if the parser has one.
    async fn propose(&self, texts: &[PairText]) -> Result<Vec<Option<PairScores>>> {
        let mut pairs = texts.iter().map(|pair| self.pair(pair)).collect::<Result<Vec<_>>>()?;
        for pair in pairs.iter_mut().flatten() {
            pair.tokens.skip(pair.split.saturating_sub(PROPOSAL_LEFT));
            pair.split = pair.split.min(PROPOSAL_LEFT);
        }
        let too_long = |pair: &Pair| pair.tokens.len() > self.parser.longest_cached_pair();
        if !self.parser.config.incremental || pairs.iter().flatten().any(too_long) {
            return self.judge_pairs(&pairs).await;
        }
        pairs.iter_mut().flatten().for_each(|pair| pair.incremental = true);
        let mut fresh = Vec::new();
        for pair in pairs.iter().flatten().filter(|pair| self.is_fresh(pair)) {
            fresh.push(self.resume(pair).await?);
        }
        self.ask(fresh).await?;
        Ok(pairs.iter().map(|pair| self.known(pair)).collect())
    }

    async fn segment(&self, text: &str) -> Result<Option<Vec<usize>>> {
        if !self.parser.segmenter.exists() {
            return Ok(None);
        }
        // The segmenter does not look at where a pair is split.
        let pair = Pair::new(1, self.tokens(text, &[])?).map(CachedPair::from);
        let scores = self.caller.ask(pair).await?.into_iter().filter_map(|(_, scores)| scores);
        Ok(Some(scores.flat_map(|own| own.boundaries).map(|boundary| boundary.byte).collect()))
    }

    fn free_tokens(&self) -> usize {
        // On a CPU it is fixed, so that an answer does not depend on the number of threads.
        if self.parser.backend().device().is_cpu() { 64 } else { 2048 }
    }
}
