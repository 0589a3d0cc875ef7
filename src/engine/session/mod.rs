//! The resident models as a strategy sees them.

mod guess;

use std::cell::RefCell;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::Error;
use super::resident::{Read, Resident};
use crate::models::dmrst::{Glance, Pair, Parser, Reader, Tokens, Verdict};
use crate::models::{LanguageModel, Prefix};
use crate::steer::{Boundary, Judgement, Next, Question, Scorer, Seam};

/// A long prompt is read in parts of this many tokens, between which other requests take a step.
const READ_AT_ONCE: usize = 256;
/// Proposals see this many of the first EDU's last tokens. Verdicts see them all.
const PROPOSAL_LEFT: usize = 96;
/// One for each mark that a first EDU may end in.
const LEFTS_KEPT: usize = 8;
/// Hidden tokens that stand for an unwritten EDU, or for any EDU.
const UNWRITTEN: usize = 4;

/// One request's view of the models. It answers each question once.
pub struct Session<'a> {
    resident: &'a Resident<'a>,
    parser: &'a Parser,
    language: &'a LanguageModel,
    reader: RefCell<Reader<'a>>,
    /// By pair, so the two views are kept apart.
    answers: RefCell<FxHashMap<Pair, Judgement>>,
    /// The first EDUs that the incremental view has read.
    lefts: RefCell<Vec<Glance>>,
    /// The last text whose tokens were counted.
    counted: RefCell<(String, usize)>,
    /// The last text that the language model read from its start.
    lead: RefCell<(Vec<u32>, Prefix)>,
}

impl<'a> Session<'a> {
    pub fn new(resident: &'a Resident<'a>) -> Result<Self, Error> {
        let (parser, language) = (&resident.models.parser, resident.models.language()?);
        let reader = parser.reader().into();
        Ok(Self {
            resident,
            parser,
            language,
            reader,
            answers: RefCell::default(),
            lefts: RefCell::default(),
            counted: RefCell::default(),
            lead: RefCell::default(),
        })
    }

    pub fn pairs_scored(&self) -> usize {
        self.answers.borrow().len()
    }

    fn tokens(&self, text: &str, cuts: &[usize]) -> Result<Tokens> {
        self.reader.borrow_mut().read(text, cuts)
    }

    fn count(&self, text: &str) -> Result<usize> {
        if self.counted.borrow().0 != text {
            self.counted.replace((text.to_owned(), self.tokens(text, &[])?.len()));
        }
        Ok(self.counted.borrow().1)
    }

    fn pair(&self, Question { text, cut, seam }: &Question) -> Result<Option<Pair>> {
        let mut tokens =
            self.tokens(text, if *seam == Seam::Joined { &[] } else { std::slice::from_ref(cut) })?;
        let split = match seam {
            Seam::Joined => self.count(&text[..*cut])?,
            _ => tokens.at([*cut])[0],
        };
        if let Some(mask) = self.parser.mask_token().filter(|_| *seam == Seam::Unwritten) {
            (0..UNWRITTEN).for_each(|_| tokens.push(mask));
        }
        Ok((1..tokens.len()).contains(&split).then_some(Pair { tokens, split, incremental: false }))
    }

    fn known(&self, pair: &Option<Pair>) -> Option<Judgement> {
        self.answers.borrow().get(pair.as_ref()?).cloned()
    }

    fn is_fresh(&self, pair: &Pair) -> bool {
        !self.answers.borrow().contains_key(pair)
    }

    /// In the full view.
    async fn verdicts(&self, pairs: impl Iterator<Item = Pair>) -> Result<Vec<Verdict>> {
        let answers = self.resident.glances.ask(pairs.map(Glance::from).collect()).await?;
        Ok(answers.into_iter().filter_map(|(_, verdict)| verdict).collect())
    }

    async fn judge_pairs(&self, pairs: &[Option<Pair>]) -> Result<Vec<Option<Judgement>>> {
        let fresh: Vec<&Pair> = pairs.iter().flatten().filter(|pair| self.is_fresh(pair)).collect();
        let verdicts = self.verdicts(fresh.iter().copied().cloned()).await?;
        for (pair, verdict) in fresh.into_iter().zip(verdicts) {
            // Without a segmenter, the given boundary is the only one.
            let starts =
                if self.parser.segmenter.exists() { verdict.edu_starts } else { vec![pair.split] };
            let boundaries = starts.into_iter().filter_map(|token| {
                Some(Boundary {
                    tokens_in: token.saturating_sub(pair.split),
                    byte: pair.tokens.starts[token]?,
                })
            });
            let judgement = Judgement {
                boundaries: boundaries.collect(),
                probabilities: verdict.probabilities,
            };
            self.answers.borrow_mut().insert(pair.clone(), judgement);
        }
        Ok(pairs.iter().map(|pair| self.known(pair)).collect())
    }

    /// In the incremental view, if the parser has one.
    async fn propose_pairs(
        &self,
        mut pairs: Vec<Option<Pair>>,
        mut memos: Vec<Option<Glance>>,
    ) -> Result<Vec<(Option<Judgement>, Option<Glance>)>> {
        let too_long = |pair: &Pair| pair.tokens.len() > self.parser.longest_glance();
        if !self.parser.config.incremental || pairs.iter().flatten().any(too_long) {
            return Ok(self.judge_pairs(&pairs).await?.into_iter().zip(memos).collect());
        }
        pairs.iter_mut().flatten().for_each(|pair| pair.incremental = true);
        let fresh =
            pairs.iter().zip(&mut memos).filter_map(|(pair, memo)| Some((pair.as_ref()?, memo)));
        let fresh: Vec<_> = fresh.filter(|(pair, _)| self.is_fresh(pair)).collect();
        let mut glances = Vec::new();
        for (pair, memo) in &fresh {
            glances.push(self.resume(pair, memo).await?);
        }
        for ((pair, memo), (glance, verdict)) in
            fresh.into_iter().zip(self.resident.glances.ask(glances).await?)
        {
            let probabilities = verdict.map(|own| own.probabilities).unwrap_or_default();
            self.answers
                .borrow_mut()
                .insert(pair.clone(), Judgement { probabilities, boundaries: Vec::new() });
            *memo = Some(glance);
        }
        Ok(pairs.iter().map(|pair| self.known(pair)).zip(memos).collect())
    }

    /// `pair` with as much already read as `memo` or an earlier first EDU allows.
    async fn resume(&self, pair: &Pair, memo: &Option<Glance>) -> Result<Glance> {
        let known = memo.iter().chain(&*self.lefts.borrow()).find_map(|own| own.towards(pair));
        if let Some(glance) = known {
            return Ok(glance);
        }
        let (left, _) = self.resident.glances.ask(vec![Glance::left_of(pair)]).await?.remove(0);
        let (glance, mut lefts) = (left.towards(pair), self.lefts.borrow_mut());
        lefts.retain(|other| other.pair != left.pair);
        lefts.insert(0, left);
        lefts.truncate(LEFTS_KEPT);
        glance.context("a pair does not follow from its own first EDU")
    }
}

impl Scorer for Session<'_> {
    type Prefix = Prefix;
    type Memo = Option<Glance>;

    async fn read(&self, prefix: &Prefix, tokens: &[u32], count: usize) -> Result<(Prefix, Next)> {
        let (mut read, mut unread) = ((prefix.clone(), Next::default()), tokens);
        if prefix.is_empty() {
            let (earlier, its_prefix) = &*self.lead.borrow();
            let shared =
                earlier.iter().zip(&tokens[..tokens.len() - 1]).take_while(|(a, b)| a == b).count();
            (read.0, unread) = (its_prefix.first(shared), &tokens[shared..]);
        }
        for part in unread.chunks(READ_AT_ONCE) {
            read = self
                .resident
                .reads
                .ask(vec![Read { prefix: read.0, tokens: part.to_vec(), count }])
                .await?
                .remove(0);
        }
        if prefix.is_empty() {
            self.lead.replace((tokens.to_vec(), read.0.clone()));
        }
        Ok(read)
    }

    async fn judge(&self, questions: &[Question]) -> Result<Vec<Option<Judgement>>> {
        let pairs = questions.iter().map(|question| self.pair(question));
        self.judge_pairs(&pairs.collect::<Result<Vec<_>>>()?).await
    }

    async fn propose(
        &self,
        questions: &[(Question, &Option<Glance>)],
    ) -> Result<Vec<(Option<Judgement>, Option<Glance>)>> {
        let mut pairs = questions
            .iter()
            .map(|(question, _)| self.pair(question))
            .collect::<Result<Vec<_>>>()?;
        for pair in pairs.iter_mut().flatten() {
            pair.tokens.skip(pair.split.saturating_sub(PROPOSAL_LEFT));
            pair.split = pair.split.min(PROPOSAL_LEFT);
        }
        self.propose_pairs(pairs, questions.iter().map(|(_, memo)| (*memo).clone()).collect()).await
    }

    async fn guess(&self, questions: &[Question]) -> Result<Vec<Option<Judgement>>> {
        self.recall_or_guess(questions).await
    }

    async fn segment(&self, text: &str) -> Result<Option<Vec<usize>>> {
        if !self.parser.segmenter.exists() {
            return Ok(None);
        }
        // The segmenter does not look at where a pair is split.
        let pair = Pair { tokens: self.tokens(text, &[])?, split: 1, incremental: false };
        let verdicts =
            self.verdicts((pair.tokens.len() > 1).then(|| pair.clone()).into_iter()).await?;
        let starts = verdicts.into_iter().flat_map(|verdict| verdict.edu_starts);
        Ok(Some(starts.filter_map(|token| pair.tokens.starts[token]).collect()))
    }

    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let tokens = self.language.encode(text)?;
        // To a model with no opening token, a document starts where another has ended.
        let ends = &self.language.network.end_tokens;
        Ok(if tokens.is_empty() { vec![ends.first().copied().unwrap_or_default()] } else { tokens })
    }

    fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.language.decode(tokens)
    }

    fn ends_sequence(&self, token: u32) -> bool {
        self.language.network.end_tokens.contains(&token)
    }

    fn free_tokens(&self) -> usize {
        // On a CPU it is fixed, so that an answer does not depend on the number of threads.
        if self.parser.backend().device().is_cpu() { 64 } else { 2048 }
    }
}
