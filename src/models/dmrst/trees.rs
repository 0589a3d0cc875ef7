//! From the EDUs of a batch of texts to their labelled nodes, in bounded steps.

use std::ops::Range;

use anyhow::Result;
use candle_core::Tensor;

use super::gru::Recurrence;
use super::splitting::{Split, Splitting};
use super::{EduTokens, Evidence, Parser};
use crate::ops::{batches, tile};
use crate::rst::Node;
use crate::text::Break;

/// EDUs that the recurrent layers read in a step.
const EDUS_PER_STEP: usize = 512;
/// Nodes labelled in a step, and the EDUs that they may span together.
const NODES_PER_STEP: usize = 256;
const POOLED_PER_STEP: usize = 1 << 17;

/// Texts that are cut into EDUs.
#[derive(Clone, Default)]
pub struct Segmented {
    pub(super) edus: Vec<EduTokens>,
    /// The number of EDUs in each text.
    pub(super) lengths: Vec<usize>,
    /// The break before each EDU.
    pub(super) breaks: Vec<Option<Break>>,
}

impl Segmented {
    pub fn edus(&self) -> usize {
        self.breaks.len()
    }

    pub fn nodes(&self) -> usize {
        self.edus() - self.lengths.len()
    }
}

pub struct TreeBuilder {
    texts: Vec<Range<usize>>,
    breaks: Vec<Option<Break>>,
    stage: Stage,
    nodes: Vec<(Node, Evidence)>,
}

enum Stage {
    Context { run: Recurrence, edges: Tensor },
    Splitting(Splitting),
    Labelling { vectors: Tensor, waiting: std::vec::IntoIter<Vec<Split>> },
}

impl TreeBuilder {
    pub fn new(parts: &[&Segmented]) -> Result<Self> {
        let edus = parts.iter().flat_map(|part| &part.edus);
        let (means, edges): (Vec<_>, Vec<_>) = edus.map(|own| (&own.means, &own.edges)).unzip();
        let run = Recurrence::new(Tensor::cat(&means, 0)?, EDUS_PER_STEP);
        Ok(Self {
            texts: tile(parts.iter().flat_map(|part| part.lengths.iter().copied())),
            breaks: parts.iter().flat_map(|part| part.breaks.iter().copied()).collect(),
            stage: Stage::Context { run, edges: Tensor::cat(&edges, 0)? },
            nodes: Vec::new(),
        })
    }

    /// The last step returns the nodes, text by text. Their EDUs are counted through the whole batch.
    pub fn step(&mut self, parser: &Parser) -> Result<Option<Vec<(Node, Evidence)>>> {
        match &mut self.stage {
            Stage::Context { run, edges } => {
                if let Some(vectors) = parser.heads.edu_vectors_step(run, edges, &self.texts)? {
                    self.stage = Stage::Splitting(Splitting::new(parser, vectors, &self.texts)?);
                }
            }
            Stage::Splitting(splitting) if !splitting.is_done() => {
                splitting.step(parser, &self.breaks)?
            }
            Stage::Splitting(splitting) => {
                let cost = |split: &Split| {
                    (split.right.end - split.left.start).max(POOLED_PER_STEP / NODES_PER_STEP)
                };
                let waiting = Vec::from_iter(batches(splitting.finish(), POOLED_PER_STEP, cost));
                let vectors = splitting.vectors.clone();
                self.stage = Stage::Labelling { vectors, waiting: waiting.into_iter() };
            }
            Stage::Labelling { vectors, waiting } => match waiting.next() {
                Some(splits) => self.nodes.extend(parser.label(vectors, &splits, &self.breaks)?),
                None => return Ok(Some(std::mem::take(&mut self.nodes))),
            },
        }
        Ok(None)
    }

    /// Takes all the steps.
    pub fn run(mut self, parser: &Parser) -> Result<Vec<(Node, Evidence)>> {
        loop {
            if let Some(nodes) = self.step(parser)? {
                return Ok(nodes);
            }
        }
    }
}
