//! Parsing a batch of whole texts, a bounded slice of work at a time.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Result, ensure};
use candle_core::Tensor;

use super::reading::{Reading, Text};
use super::signals::Markers;
use super::splitting::Splitting;
use super::{EduTokens, Evidence, Parser, Pause, Stretch, Window, tile, without_pause};
use crate::rst::{Node, Tree};

/// EDUs that the recurrent layers read between pauses.
const EDUS_PER_SLICE: usize = 1024;
/// Nodes labelled in one pass.
const LABELS_PER_PASS: usize = 256;
/// The EDUs that those nodes may span together.
const POOLED_PER_PASS: usize = 1 << 17;

#[derive(Debug, thiserror::Error)]
#[error("it has more than {limit} EDUs; split it into smaller parts")]
pub struct TooManyEdus {
    pub limit: usize,
}

/// A tree, and what it was made from.
pub struct Parsed {
    pub tree: Tree,
    /// The first token of each EDU.
    pub firsts: Vec<usize>,
    /// One for each node.
    pub evidence: Vec<Evidence>,
    pub markers: Markers,
}

struct Parsing<'a> {
    parser: &'a Parser,
    readings: Vec<Reading>,
    edus: Vec<EduTokens>,
}

impl Parser {
    /// `texts` is not empty, and may hold `max_edus` in all.
    pub async fn parse_in_slices(
        &self,
        texts: Vec<Text>,
        max_edus: usize,
        pause: &impl Pause,
    ) -> Result<Vec<Parsed>> {
        let windows = texts.iter().enumerate().flat_map(|(index, text)| {
            self.windows(text.tokens.len()).into_iter().map(move |window| (index, window))
        });
        let mut windows: VecDeque<_> = windows.collect();
        let mut parsing = Parsing::new(self, texts);
        while !windows.is_empty() {
            parsing.read_windows(&mut windows)?;
            let edus: usize = parsing.readings.iter().map(|reading| reading.firsts.len()).sum();
            ensure!(edus <= max_edus, TooManyEdus { limit: max_edus });
            pause().await?;
        }
        parsing.finish(pause).await
    }

    pub fn parse(&self, texts: Vec<Text>) -> Result<Vec<Parsed>> {
        without_pause(self.parse_in_slices(texts, usize::MAX, &async || Ok(())))
    }

    /// The same, for texts whose tokens' `states` are at hand.
    pub fn parse_encoded(&self, texts: Vec<Text>, states: &Tensor) -> Result<Vec<Parsed>> {
        let lengths: Vec<_> = texts.iter().map(|text| text.tokens.len()).enumerate().collect();
        let mut parsing = Parsing::new(self, texts);
        parsing.absorb(states, &lengths)?;
        without_pause(parsing.finish(&async || Ok(())))
    }
}

impl<'a> Parsing<'a> {
    fn new(parser: &'a Parser, texts: Vec<Text>) -> Self {
        Self { parser, readings: texts.into_iter().map(Reading::new).collect(), edus: Vec::new() }
    }

    /// Reads as many of `windows`, each after its text's place, as fill a pass.
    fn read_windows(&mut self, windows: &mut VecDeque<(usize, Window)>) -> Result<()> {
        let mut tokens = 0;
        let fitting = windows.iter().take_while(|(_, window)| {
            tokens += window.read.len();
            tokens <= self.parser.pass_tokens()
        });
        let windows: Vec<_> = windows.drain(..fitting.count().max(1)).collect();
        let lengths: Vec<_> =
            windows.iter().map(|(owner, window)| (*owner, window.keep.len())).collect();
        let states = self.parser.encode(windows.into_iter().map(|(owner, window)| {
            let tokens = &self.readings[owner].text.tokens;
            Stretch { tokens, window, open: tokens.len() }
        }))?;
        self.absorb(&states, &lengths)
    }

    /// `lengths` say whose next tokens the rows of `states` are, and how many.
    fn absorb(&mut self, states: &Tensor, lengths: &[(usize, usize)]) -> Result<()> {
        let scores = self.parser.segmenter.scores(states)?.flatten_all()?.to_vec1::<f32>()?;
        let columns = self.parser.segmenter.columns();
        for (&(owner, _), rows) in
            lengths.iter().zip(tile(lengths.iter().map(|(_, length)| *length)))
        {
            let own = states.narrow(0, rows.start, rows.len())?;
            let scores = &scores[columns * rows.start..columns * rows.end];
            self.edus.extend(self.readings[owner].absorb(self.parser, own, scores)?);
        }
        Ok(())
    }

    async fn finish(self, pause: &impl Pause) -> Result<Vec<Parsed>> {
        let Self { parser, readings, edus } = self;
        let texts = tile(readings.iter().map(|reading| reading.firsts.len()));
        let encoded = {
            let (means, edges): (Vec<_>, Vec<_>) =
                edus.into_iter().map(|edus| (edus.means, edus.edges)).unzip();
            let edus = EduTokens {
                means: Tensor::cat(&{ means }, 0)?,
                edges: Tensor::cat(&{ edges }, 0)?,
            };
            parser.heads.edu_vectors_in_slices(&edus, &texts, (EDUS_PER_SLICE, pause)).await?
        };
        let breaks = readings
            .iter()
            .flat_map(|reading| reading.firsts.iter().map(|&first| reading.break_before(first)));
        let breaks: Vec<_> = breaks.collect();
        let mut splitting = Splitting::new(parser, &encoded, &texts, &breaks)?;
        while !splitting.is_done() {
            splitting.step()?;
            pause().await?;
        }
        let splits = splitting.finish();

        let mut nodes = Vec::with_capacity(splits.len());
        while nodes.len() < splits.len() {
            let rest = &splits[nodes.len()..];
            let mut edus = 0;
            let fitting = rest.iter().take(LABELS_PER_PASS).take_while(|split| {
                edus += split.right.end - split.left.start;
                edus <= POOLED_PER_PASS
            });
            let slice = &rest[..fitting.count().max(1)];
            pause().await?;
            nodes.extend(parser.label(&encoded.vectors, slice, &breaks)?);
        }
        let mut nodes = nodes.into_iter();
        let parsed = readings.into_iter().zip(texts).map(|(reading, rows)| {
            let own = |span: Range<usize>| span.start - rows.start..span.end - rows.start;
            let shifted =
                |node: Node| Node { left: own(node.left), right: own(node.right), ..node };
            let (nodes, evidence) = nodes
                .by_ref()
                .take(rows.len() - 1)
                .map(|(node, evidence)| (shifted(node), evidence))
                .unzip();
            let mut tree =
                Tree { edus: reading.edus(), nodes, text: reading.text.text, conllu: None };
            reading.markers.mark(&mut tree, &parser.config.labels);
            Parsed { tree, firsts: reading.firsts, evidence, markers: reading.markers }
        });
        Ok(parsed.collect())
    }
}
