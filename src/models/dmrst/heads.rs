//! DMRST above the encoder: EDU vectors, splitting decoder and label classifier.
//! Tensor names follow the authors' checkpoint.

use std::ops::Range;

use candle_core::{Result, Tensor};
use candle_nn::{Init, VarBuilder};

use super::Config;
use super::classifier::{Classifier, Sides};
use super::gru::{Gru, Recurrence};
use crate::models::layers::linear;
use crate::ops::{Backend, Linear, Norm, pick};
use crate::rst::Nuclearity;

/// A row for each EDU: the mean of its tokens, and its first and last token side by side.
#[derive(Clone)]
pub struct EduTokens {
    pub means: Tensor,
    pub edges: Tensor,
}

pub struct EduVectors {
    /// A row for each EDU.
    pub vectors: Tensor,
    /// The decoder's first state, a row for each text.
    pub initial: Tensor,
}

pub struct Heads {
    backend: Backend,
    width: usize,
    norm: Norm,
    /// Two layers, each forwards and backwards.
    context: [[Gru; 2]; 2],
    reduce: Linear,
    decoder: Gru,
    /// A biaffine pointer is a linear map of the decoder's state.
    pointer: Option<Linear>,
    /// Under `edges`, the next EDU's share in the key of a split.
    next_edu: Option<Linear>,
    labels_from_last_edu: bool,
    labels: Classifier,
    senses: Option<Classifier>,
}

impl Heads {
    pub(super) fn load(
        backend: &Backend,
        config: &Config,
        width: usize,
        weights: &VarBuilder,
    ) -> Result<Self> {
        let exact = &backend.exact();
        let labels = config.labels.len();
        let size = config.architecture.label_size;
        let norm = weights.pp("encoder.layer_norm");
        let label = weights.pp("getlabel");
        let gru = |suffix| {
            Gru::load(backend, &weights.pp("encoder.doc_gru_enc"), suffix, width, width / 2)
        };
        let edges = config.architecture.edges;
        let pointer = || {
            let bias = weights.get((1, width), "pointer.weight2.weight")?.squeeze(0)?;
            backend.linear(
                weights.get((width, width), "pointer.weight1.weight")?.t()?.contiguous()?,
                Some(bias),
                None,
            )
        };
        let pooled = if edges { 3 * width } else { width };
        let senses = config.senses.len();
        Ok(Self {
            backend: backend.clone(),
            width,
            norm: Norm::Layer {
                weight: norm.get_with_hints(width, "weight", Init::Const(1.0))?,
                bias: norm.get_with_hints(width, "bias", Init::Const(0.0))?,
                epsilon: 1e-5,
            },
            context: [[gru("l0")?, gru("l0_reverse")?], [gru("l1")?, gru("l1_reverse")?]],
            reduce: linear(
                backend,
                weights.pp("encoder.reduce_dim_layer"),
                (width, 3 * width),
                false,
                0.4,
            )?,
            decoder: Gru::load(backend, &weights.pp("decoder.gru"), "l0", width, width)?,
            labels: Classifier::load(exact, &label, [pooled, size, labels])?,
            senses: (senses > 0)
                .then(|| Classifier::load(exact, &weights.pp("sense"), [pooled, size, senses]))
                .transpose()?,
            pointer: config.dialect.biaffine_pointer.then(pointer).transpose()?,
            next_edu: edges
                .then(|| linear(backend, weights.pp("pointer.next"), (width, width), false, 0.4))
                .transpose()?,
            labels_from_last_edu: config.dialect.labels_from_last_edu,
        })
    }

    pub(super) fn normalise(&self, states: &Tensor) -> Result<Tensor> {
        self.backend.norm(states, None, &self.norm)
    }

    /// `edus` are runs of rows of `states`.
    pub fn edu_tokens(&self, states: &Tensor, edus: &[Range<usize>]) -> Result<EduTokens> {
        let edges = pick(states, edus.iter().flat_map(|edu| [edu.start, edu.end - 1]))?;
        let means = self.backend.span_means(states, edus)?;
        Ok(EduTokens { means, edges: edges.reshape((edus.len(), 2 * self.width))? })
    }

    /// The same where `edus` are runs of `rows`, which name rows of `states`.
    pub(super) fn edu_tokens_at(
        &self,
        states: &Tensor,
        rows: &[u32],
        edus: &[Range<usize>],
    ) -> Result<EduTokens> {
        let edges =
            edus.iter().flat_map(|edu| [edu.start, edu.end - 1]).map(|at| rows[at] as usize);
        let means = self.backend.span_means_at(states, rows, edus)?;
        Ok(EduTokens { means, edges: pick(states, edges)?.reshape((edus.len(), ()))? })
    }

    /// `texts` tile the rows of `edus`.
    pub fn edu_vectors(&self, edus: &EduTokens, texts: &[Range<usize>]) -> Result<EduVectors> {
        let mut run = Recurrence::new(edus.means.clone(), usize::MAX);
        loop {
            if let Some(vectors) = self.edu_vectors_step(&mut run, &edus.edges, texts)? {
                return Ok(vectors);
            }
        }
    }

    /// One step towards the same, where `run` began on the EDUs' means.
    pub(super) fn edu_vectors_step(
        &self,
        run: &mut Recurrence,
        edges: &Tensor,
        texts: &[Range<usize>],
    ) -> Result<Option<EduVectors>> {
        let Some([forwards, backwards]) = run.step(&self.backend, &self.context, texts)? else {
            return Ok(None);
        };
        let finals = [
            pick(&forwards, texts.iter().map(|text| text.end - 1))?,
            pick(&backwards, texts.iter().map(|text| text.start))?,
        ];
        let vectors = self.reduce.forward(&Tensor::cat(&[&forwards, &backwards, edges], 1)?)?;
        Ok(Some(EduVectors { vectors, initial: Tensor::cat(&finals, 1)? }))
    }

    /// The decoder's state after each of `spans`, which `texts` tile.
    pub fn decode(
        &self,
        vectors: &Tensor,
        initial: &Tensor,
        spans: &[Range<usize>],
        texts: &[Range<usize>],
    ) -> Result<Tensor> {
        self.decoder.run(
            &self.backend,
            &self.backend.span_means(vectors, spans)?,
            initial,
            texts,
            false,
        )
    }

    /// For each decoder state, a vector whose dot product with an EDU's key scores that EDU as the
    /// last of the left child.
    pub fn queries(&self, states: &Tensor) -> Result<Tensor> {
        self.pointer.as_ref().map_or(Ok(states.clone()), |pointer| pointer.forward(states))
    }

    /// A key for each EDU. That of a text's last EDU is never used.
    pub fn keys(&self, vectors: &Tensor) -> Result<Tensor> {
        let Some(next_edu) = &self.next_edu else { return Ok(vectors.clone()) };
        let count = vectors.dim(0)?;
        vectors + next_edu.forward(&pick(vectors, (1..count).chain([0]))?)?
    }

    /// For the nodes that join the runs of EDUs `left[i]` and `right[i]`.
    pub fn sides(
        &self,
        vectors: &Tensor,
        left: &[Range<usize>],
        right: &[Range<usize>],
    ) -> Result<Sides> {
        let side = |spans: &[Range<usize>]| {
            let pooled = match self.labels_from_last_edu {
                true => pick(vectors, spans.iter().map(|span| span.end - 1))?,
                false => self.backend.span_means(vectors, spans)?,
            };
            if self.next_edu.is_none() {
                return Ok(pooled);
            }
            let edges = pick(vectors, spans.iter().flat_map(|span| [span.start, span.end - 1]))?;
            Tensor::cat(&[pooled, edges.reshape((spans.len(), ()))?], 1)
        };
        Ok(Sides([side(left)?, side(right)?]))
    }

    pub fn label_logits(&self, sides: &Sides) -> Result<Tensor> {
        self.labels.logits(sides)
    }

    /// For nodes with these `nuclearities`. The nucleus is read first, since "A, so B" is a cause or a
    /// result by which side that is. Only the senses of one label are ever compared.
    pub fn sense_logits(
        &self,
        Sides(sides): &Sides,
        nuclearities: impl Iterator<Item = Nuclearity>,
    ) -> Result<Option<Tensor>> {
        let Some(senses) = &self.senses else { return Ok(None) };
        let nodes = sides[0].dim(0)?;
        let both = Tensor::cat(sides, 0)?;
        let rows = nuclearities.enumerate().map(|(left, nuclearity)| match nuclearity {
            Nuclearity::SN => (nodes + left, left),
            _ => (left, nodes + left),
        });
        let (nuclei, others): (Vec<_>, Vec<_>) = rows.unzip();
        senses.logits(&Sides([pick(&both, nuclei)?, pick(&both, others)?])).map(Some)
    }
}
