//! Whole texts on their way from tokens to trees. The caller runs the networks in between.

use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;

use super::reading::{Encoded, Reading, Text};
use super::signals::Markers;
use super::{Evidence, Parser, Segmented, TreeBuilder, Window};
use crate::ops::{batches, tile};
use crate::rst::{Node, Tree};

/// A tree, and what it was made from.
pub struct Parsed {
    pub tree: Tree,
    /// The first token of each EDU.
    pub firsts: Vec<usize>,
    /// One for each node.
    pub evidence: Vec<Evidence>,
    pub markers: Markers,
}

pub struct Parsing<'a> {
    parser: &'a Parser,
    readings: Vec<Reading>,
    /// It holds the texts that are read to their end, and the closed EDUs of the next.
    segmented: Segmented,
}

impl<'a> Parsing<'a> {
    /// `texts` is not empty.
    pub fn new(parser: &'a Parser, texts: Vec<Text>) -> Self {
        let readings = texts.into_iter().map(Reading::new).collect();
        Self { parser, readings, segmented: Segmented::default() }
    }

    pub fn windows(&self) -> Vec<Window> {
        self.parser.windows(self.readings.iter().map(|reading| &reading.text.tokens))
    }

    /// Takes the next of those windows, once it is encoded.
    pub fn absorb(&mut self, encoded: Encoded) -> Result<()> {
        let Segmented { edus, lengths, breaks } = &mut self.segmented;
        let reading = &mut self.readings[lengths.len()];
        edus.extend(reading.absorb(self.parser, encoded)?);
        if reading.is_done() {
            lengths.push(reading.firsts.len());
            breaks.extend(reading.firsts.iter().map(|&first| reading.break_before(first)));
        }
        Ok(())
    }

    /// The EDUs so far.
    pub fn edus(&self) -> usize {
        self.readings.iter().map(|reading| reading.firsts.len()).sum()
    }

    /// Once every window is absorbed.
    pub fn take_segmented(&mut self) -> Segmented {
        std::mem::take(&mut self.segmented)
    }

    /// `nodes` are what a [`TreeBuilder`] made of that.
    pub fn finish(self, nodes: Vec<(Node, Evidence)>) -> Vec<Parsed> {
        let mut nodes = nodes.into_iter();
        let parsed = self.readings.into_iter().map(|reading| {
            let (mut nodes, evidence): (Vec<_>, _) =
                nodes.by_ref().take(reading.firsts.len() - 1).unzip();
            let first = nodes.first().map_or(0, |root: &Node| root.left.start);
            for side in nodes.iter_mut().flat_map(|node| [&mut node.left, &mut node.right]) {
                *side = side.start - first..side.end - first;
            }
            let mut tree =
                Tree { edus: reading.edus(), nodes, text: reading.text.text, conllu: None };
            reading.markers.mark(&mut tree, &self.parser.config.labels);
            Parsed { tree, firsts: reading.firsts, evidence, markers: reading.markers }
        });
        parsed.collect()
    }

    fn run(mut self, encoded: impl Iterator<Item = Result<Vec<Encoded>>>) -> Result<Vec<Parsed>> {
        for pass in encoded {
            pass?.into_iter().try_for_each(|window| self.absorb(window))?;
        }
        let nodes = TreeBuilder::new(&[&self.take_segmented()])?.run(self.parser)?;
        Ok(self.finish(nodes))
    }
}

impl Parser {
    /// One pass.
    pub fn read_windows(&self, windows: &[&Window]) -> Result<Vec<Encoded>> {
        self.score_tokens(&self.encode(windows.iter().copied())?, Window::rows(windows))
    }

    /// The whole way at once, for training and scoring.
    pub fn parse(&self, texts: Vec<Text>) -> Result<Vec<Parsed>> {
        let parsing = Parsing::new(self, texts);
        let windows = parsing.windows();
        let passes = batches(&windows, self.backend.pass_tokens(), |window| window.tokens());
        parsing.run(passes.map(|pass| self.read_windows(&pass)))
    }

    /// The same, for texts whose tokens' `states` are at hand.
    pub fn parse_encoded(&self, texts: Vec<Text>, states: &Tensor) -> Result<Vec<Parsed>> {
        let encoded = self.score_tokens(states, tile(texts.iter().map(|text| text.tokens.len())));
        Parsing::new(self, texts).run([encoded].into_iter())
    }

    fn score_tokens(&self, states: &Tensor, parts: Vec<Range<usize>>) -> Result<Vec<Encoded>> {
        let boundaries = self.segmenter.scores(states)?.to_vec2::<f32>()?;
        let signals = self.signals.as_ref().map(|head| head.scores(states)?.to_vec2::<f32>());
        let signals = signals.transpose()?.unwrap_or_default();
        let encoded = |rows: Range<usize>| {
            Ok(Encoded {
                states: states.narrow(0, rows.start, rows.len())?,
                boundaries: boundaries[rows.clone()].concat(),
                signals: signals.get(rows).unwrap_or_default().to_vec(),
            })
        };
        parts.into_iter().map(encoded).collect()
    }
}
