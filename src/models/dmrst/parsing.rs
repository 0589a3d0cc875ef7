//! Parsing a batch of whole texts, a bounded slice of work at a time.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Result, ensure};
use candle_core::Tensor;

use super::{
    EduTokens, Parser, Pause, Stretch, Tokens, Window, argmax, pick, probabilities, tile,
    without_pause,
};
use crate::rst::{Node, Tree, layout};

/// EDUs that the recurrent layers read between pauses.
const EDUS_PER_SLICE: usize = 1024;
/// Windows that an EDU may span before its inner states are summed to save memory.
const OPEN_WINDOWS: usize = 8;
/// Nodes labelled in one pass.
const LABELS_PER_PASS: usize = 256;
/// The EDUs that those nodes may span together.
const POOLED_PER_PASS: usize = 1 << 17;

pub struct Text {
    pub text: String,
    /// Not empty.
    pub tokens: Tokens,
    /// The bytes of each EDU, if the EDUs are given. Each has a token of its own.
    pub given: Option<Vec<Range<usize>>>,
}

#[derive(Debug, thiserror::Error)]
#[error("it has more than {limit} EDUs; split it into smaller parts")]
pub struct TooManyEdus {
    pub limit: usize,
}

/// A text whose tokens are being reduced to EDUs. Token states are dropped as EDUs close, so
/// memory follows the number of EDUs.
struct Reading {
    text: Text,
    scores: Vec<f32>,
    /// The first token of each EDU so far; the last EDU is still open.
    firsts: Vec<usize>,
    open_states: Vec<Tensor>,
    /// The sum and number of the open EDU's states that are no longer in `open_states`.
    folded: Option<(Tensor, usize)>,
    /// The first token of every EDU, if they are given.
    given: Option<Vec<usize>>,
}

struct Splitting {
    vectors: Tensor,
    keys: Tensor,
    /// Each text's rows of `vectors`.
    texts: Vec<Range<usize>>,
    /// The unfinished texts' spans that are still to be split, the next one last.
    stacks: Vec<Vec<Range<usize>>>,
    /// A row for each of `stacks`.
    states: Tensor,
    splits: Vec<[Range<usize>; 2]>,
}

struct Parsing<'a> {
    parser: &'a Parser,
    max_edus: usize,
    readings: Vec<Reading>,
    windows: VecDeque<(usize, Window)>,
    edus: Vec<EduTokens>,
}

impl Parser {
    /// `texts` is not empty, and may hold `max_edus` in all.
    pub async fn parse_in_slices(
        &self,
        texts: Vec<Text>,
        max_edus: usize,
        pause: &impl Pause,
    ) -> Result<Vec<Tree>> {
        let windows = texts.iter().enumerate().flat_map(|(index, text)| {
            self.windows(text.tokens.len()).into_iter().map(move |window| (index, window))
        });
        let windows = windows.collect();
        let reading = |text: Text| {
            let given =
                text.given.as_ref().map(|edus| text.tokens.at(edus.iter().map(|edu| edu.start)));
            Reading {
                text,
                scores: Vec::new(),
                firsts: vec![0],
                open_states: Vec::new(),
                folded: None,
                given,
            }
        };
        let readings = texts.into_iter().map(reading).collect();
        let mut parsing = Parsing { parser: self, max_edus, readings, windows, edus: Vec::new() };
        while !parsing.windows.is_empty() {
            parsing.read_windows()?;
            pause().await?;
        }
        let mut splitting = parsing.start_splitting(pause).await?;
        while !splitting.stacks.is_empty() {
            splitting.step(self)?;
            pause().await?;
        }
        parsing.label(splitting, pause).await
    }

    pub fn parse(&self, texts: Vec<Text>) -> Result<Vec<Tree>> {
        without_pause(self.parse_in_slices(texts, usize::MAX, &async || Ok(())))
    }
}

impl Parsing<'_> {
    fn read_windows(&mut self) -> Result<()> {
        let mut tokens = 0;
        let fitting = self.windows.iter().take_while(|(_, window)| {
            tokens += window.read.len();
            tokens <= self.parser.pass_tokens()
        });
        let count = fitting.count().max(1);
        let windows: Vec<_> = self.windows.drain(..count).collect();
        let rows = tile(windows.iter().map(|(_, window)| window.keep.len()));
        let owners: Vec<usize> = windows.iter().map(|(owner, _)| *owner).collect();
        let states = self.parser.encode(windows.into_iter().map(|(owner, window)| {
            let tokens = &self.readings[owner].text.tokens;
            Stretch { tokens, window, open: tokens.len() }
        }))?;
        let scores = self.parser.segmenter.scores(&states)?.flatten_all()?.to_vec1::<f32>()?;
        let columns = self.parser.segmenter.columns();
        for (owner, rows) in owners.into_iter().zip(rows) {
            let (own, scores) = (
                states.narrow(0, rows.start, rows.len())?,
                &scores[columns * rows.start..columns * rows.end],
            );
            self.edus.extend(self.readings[owner].absorb(self.parser, own, scores)?);
        }
        let edus: usize = self.readings.iter().map(|reading| reading.firsts.len()).sum();
        ensure!(edus <= self.max_edus, TooManyEdus { limit: self.max_edus });
        Ok(())
    }

    async fn start_splitting(&mut self, pause: &impl Pause) -> Result<Splitting> {
        let (means, edges): (Vec<_>, Vec<_>) =
            self.edus.drain(..).map(|edus| (edus.means, edus.edges)).unzip();
        let edus = EduTokens { means: Tensor::cat(&means, 0)?, edges: Tensor::cat(&edges, 0)? };
        drop((means, edges));
        let texts = tile(self.readings.iter().map(|reading| reading.firsts.len()));
        let encoded =
            self.parser.heads.edu_vectors_in_slices(&edus, &texts, (EDUS_PER_SLICE, pause)).await?;
        let stacks = texts
            .iter()
            .map(|text| if text.len() > 1 { vec![text.clone()] } else { vec![] })
            .collect();
        let mut splitting = Splitting {
            keys: self.parser.heads.keys(&encoded.vectors)?,
            vectors: encoded.vectors,
            texts,
            stacks,
            states: encoded.initial,
            splits: Vec::new(),
        };
        splitting.drop_finished()?;
        Ok(splitting)
    }

    async fn label(&mut self, mut splitting: Splitting, pause: &impl Pause) -> Result<Vec<Tree>> {
        splitting.splits.sort_by_key(|[left, right]| (left.start, std::cmp::Reverse(right.end)));
        let mut scores = Vec::with_capacity(splitting.splits.len());
        while scores.len() < splitting.splits.len() {
            let (rest, mut edus) = (&splitting.splits[scores.len()..], 0);
            let fitting = rest.iter().take(LABELS_PER_PASS).take_while(|[left, right]| {
                edus += right.end - left.start;
                edus <= POOLED_PER_PASS
            });
            let splits = &rest[..fitting.count().max(1)];
            pause().await?;
            let (left, right): (Vec<_>, Vec<_>) =
                splits.iter().cloned().map(|[left, right]| (left, right)).unzip();
            scores.extend(probabilities(&self.parser.heads.label_logits(
                &splitting.vectors,
                &left,
                &right,
            )?)?);
        }
        let mut scored = splitting.splits.into_iter().zip(scores);
        let trees = self.readings.drain(..).zip(splitting.texts).map(|(reading, rows)| {
            let own = |span: Range<usize>| span.start - rows.start..span.end - rows.start;
            let nodes = scored.by_ref().take(rows.len() - 1).map(|([left, right], scores)| {
                let best = argmax(&scores);
                Node {
                    left: own(left),
                    right: own(right),
                    label: self.parser.config.labels[best].clone(),
                    probability: scores[best],
                }
            });
            let Text { text, tokens, given } = reading.text;
            let edus = match given {
                Some(edus) => edus.into_iter().map(|edu| layout::trim(&text, edu)).collect(),
                None => tokens.edus(&text, &reading.firsts),
            };
            Tree { edus, nodes: nodes.collect(), text }
        });
        Ok(trees.collect())
    }
}

impl Reading {
    /// Takes the next tokens' states and scores, and returns the EDUs that they close.
    fn absorb(
        &mut self,
        parser: &Parser,
        states: Tensor,
        scores: &[f32],
    ) -> Result<Option<EduTokens>> {
        let seen = self.scores.len() / parser.segmenter.columns();
        let fresh = seen..seen + states.dim(0)?;
        self.scores.extend(scores);
        self.open_states.push(states);
        let open = self.firsts.len() - 1;
        match &self.given {
            Some(given) => self
                .firsts
                .extend(given[open + 1..].iter().take_while(|first| fresh.contains(first))),
            None => self.firsts.extend(parser.segmenter.starts(
                &self.text.tokens,
                &self.scores,
                fresh.clone(),
            )),
        }
        let last = (fresh.end == self.text.tokens.len()).then_some(fresh.end);
        let cuts: Vec<usize> = self.firsts[open..].iter().copied().chain(last).collect();
        if cuts.len() == 1 {
            if self.open_states.len() > OPEN_WINDOWS
                && (self.given.is_some() || parser.segmenter.decides_as_it_reads())
            {
                self.fold()?;
            }
            return Ok(None);
        }
        let folded = self.folded.take();
        let mut lengths: Vec<usize> = cuts.windows(2).map(|cut| cut[1] - cut[0]).collect();
        lengths[0] -= folded.as_ref().map_or(0, |(_, count)| *count);
        let (used, kept) = (lengths.iter().sum(), lengths[0]);
        let states = Tensor::cat(&std::mem::take(&mut self.open_states), 0)?;
        if last.is_none() {
            self.open_states.push(states.narrow(0, used, states.dim(0)? - used)?);
        }
        let edus = parser.heads.edu_tokens(&states, &tile(lengths))?;
        if let Some((sum, count)) = folded {
            let mean =
                (((edus.means.narrow(0, 0, 1)? * kept as f64)? + sum)? / (kept + count) as f64)?;
            edus.means.slice_set(&mean, 0, 0)?;
        }
        Ok(Some(edus))
    }

    /// Sums all the open EDU's states but those of its first and last window.
    fn fold(&mut self) -> Result<()> {
        let inner: Vec<Tensor> = self.open_states.drain(1..self.open_states.len() - 1).collect();
        let inner = Tensor::cat(&inner, 0)?;
        let (sum, count) = (inner.sum_keepdim(0)?, inner.dim(0)?);
        self.folded = Some(match self.folded.take() {
            Some((earlier, before)) => ((earlier + sum)?, before + count),
            None => (sum, count),
        });
        Ok(())
    }
}

impl Splitting {
    /// Splits the next span of every unfinished text.
    fn step(&mut self, parser: &Parser) -> Result<()> {
        let spans: Vec<Range<usize>> = self.stacks.iter_mut().filter_map(Vec::pop).collect();
        self.states = parser.heads.decode(
            &self.vectors,
            &self.states,
            &spans,
            &tile(spans.iter().map(|_| 1)),
        )?;
        // Any EDU but a span's last may end its left child.
        let ends: Vec<_> = spans.iter().map(|span| span.start..span.end - 1).collect();
        let scores =
            parser.backend.span_dots(&parser.heads.queries(&self.states)?, &self.keys, &ends)?;
        let own = tile(ends.iter().map(Range::len));
        for ((span, stack), own) in spans.into_iter().zip(&mut self.stacks).zip(own) {
            let cut = span.start + 1 + argmax(&scores[own]);
            stack.extend(
                [cut..span.end, span.start..cut].into_iter().filter(|child| child.len() > 1),
            );
            self.splits.push([span.start..cut, cut..span.end]);
        }
        self.drop_finished()
    }

    fn drop_finished(&mut self) -> Result<()> {
        let live: Vec<usize> =
            (0..self.stacks.len()).filter(|&index| !self.stacks[index].is_empty()).collect();
        if !live.is_empty() && live.len() < self.stacks.len() {
            self.states = pick(&self.states, live)?;
        }
        self.stacks.retain(|stack| !stack.is_empty());
        Ok(())
    }
}
