//! Other people's checkpoints: the DMRST authors' and dipo's.

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Device, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use serde::Deserialize;

use super::config::{Dialect, Scheme, Segmentation};
use super::{Architecture, Config, Stored, Windows};
use crate::models::{Backbone, Checkpoint};
use crate::rst::{Label, Nuclearity};

const AUTHORS_LABELS: &str = "Attribution_SN Enablement_NS Cause_SN Cause_NN Temporal_SN Condition_NN Cause_NS \
    Elaboration_NS Background_NS Topic-Comment_SN Elaboration_SN Evaluation_SN Explanation_NN \
    TextualOrganization_NN Background_SN Contrast_NN Evaluation_NS Topic-Comment_NN Condition_NS \
    Comparison_NS Explanation_SN Contrast_NS Comparison_SN Condition_SN Summary_SN Explanation_NS \
    Enablement_SN Temporal_NN Temporal_NS Topic-Comment_NS Manner-Means_NS Same-Unit_NN Summary_NS \
    Contrast_SN Attribution_NS Manner-Means_SN Joint_NN Comparison_NN Evaluation_NN Topic-Change_NN \
    Topic-Change_NS Summary_NN";

/// dipo's prefixes, and the authors' for the same tensors.
const DIPO_NAMES: [(&str, &str); 13] = [
    ("encoder.base_model.model.", BACKBONE),
    ("encoder.", BACKBONE),
    ("layer_norm.", "encoder.layer_norm."),
    ("doc_gru.", "encoder.doc_gru_enc."),
    ("reduce_dim.", "encoder.reduce_dim_layer."),
    ("decoder.", "decoder.gru."),
    ("label_classifier.proj_left.", "getlabel.labelspace_left."),
    ("label_classifier.proj_right.", "getlabel.labelspace_right."),
    ("label_classifier.bilinear.", "getlabel.weight_bilateral."),
    ("label_classifier.linear_left.", "getlabel.weight_left."),
    ("label_classifier.linear_right.", "getlabel.weight_right."),
    ("segmenter.", "segmenter."),
    ("pointer.", "pointer."),
];
const BACKBONE: &str = "encoder.language_model.";

pub fn open(file: &Checkpoint) -> Result<Stored> {
    let Some(config) = file.metadata("config") else {
        let labels = AUTHORS_LABELS.split_whitespace().map(str::parse).collect::<Result<_>>()?;
        let dialect = Dialect { segmentation: Segmentation::Ends, ..Dialect::default() };
        return stored(
            file,
            "xlm-roberta-base",
            Windows { stride: 300, context: 100 },
            labels,
            dialect,
            0.0,
        );
    };
    let kind = file.metadata("parser_kind").unwrap_or("\"dmrst\"");
    ensure!(
        kind == "\"dmrst\"",
        "{} is a dipo {kind} parser; only its dmrst parsers can be loaded",
        file.name()
    );
    let renamed = file.renamed(|name| {
        let (own, usual) = DIPO_NAMES.iter().find(|(prefix, _)| name.starts_with(prefix))?;
        Some(name.replacen(own, usual, 1).replace(".base_layer.", "."))
    });
    let open = || serde_json::from_str::<Dipo>(config)?.open(&renamed);
    open().with_context(|| format!("in the dipo checkpoint {}", file.name()))
}

fn stored(
    file: &Checkpoint,
    encoder: &str,
    windows: Windows,
    labels: Vec<Label>,
    dialect: Dialect,
    lora_scale: f64,
) -> Result<Stored> {
    let Some(&[label_size, _]) = file.shape("getlabel.labelspace_left.weight") else {
        bail!("{} is not a parser from `rhetor train`, DMRST or dipo", file.name())
    };
    // The hub has since moved these models under their owner's name.
    let moved = encoder.starts_with("xlm-roberta-") || encoder.starts_with("roberta-");
    let encoder = if moved { format!("FacebookAI/{encoder}") } else { encoder.to_owned() };
    let architecture = Architecture {
        encoder,
        adapter_rank: 0,
        frozen_layers: 0,
        dropped_layers: 0,
        label_size,
        windows,
        paragraphs: false,
        lookahead: false,
        framed: dialect.full_windows,
        edges: false,
    };
    let checkpoint = file.renamed(|name| name.strip_prefix(BACKBONE).map(str::to_owned));
    let merged = Merged { checkpoint: checkpoint.clone(), scale: lora_scale };
    Ok(Stored {
        config: Config { dialect, ..Config::new(architecture, labels) },
        weights: file.weights(&Device::Cpu),
        backbone: Some(Backbone {
            checkpoint,
            weights: VarBuilder::from_backend(Box::new(merged), DType::F32, Device::Cpu),
        }),
    })
}

/// The fields of dipo's `DMRSTConfig` that bear on prediction.
#[derive(Deserialize)]
struct Dipo {
    relation_types: Vec<(String, String)>,
    model_name: String,
    stride: usize,
    encoder_window_size: Option<usize>,
    attention_type: String,
    num_rnn_layers: usize,
    label_input_pooling: String,
    segmentation: Option<DipoSegmentation>,
    #[serde(default)]
    split_cjk_tokens: bool,
    peft: Option<Lora>,
}

#[derive(Deserialize)]
struct DipoSegmentation {
    scheme: Option<Scheme>,
}

#[derive(Deserialize)]
struct Lora {
    r: f64,
    alpha: f64,
    #[serde(default)]
    dora: bool,
}

impl Dipo {
    fn open(self, file: &Checkpoint) -> Result<Stored> {
        ensure!(
            self.num_rnn_layers == 1,
            "a decoder of {} layers is not supported",
            self.num_rnn_layers
        );
        ensure!(
            !self.peft.as_ref().is_some_and(|lora| lora.dora),
            "DoRA adapters are not supported"
        );
        let labels = self.relation_types.iter().flat_map(|(name, kind)| {
            let sides: &[_] = if kind == "multinuc" {
                &[Nuclearity::NN]
            } else {
                &[Nuclearity::NS, Nuclearity::SN]
            };
            sides.iter().map(|&nuclearity| Label::new(name, nuclearity))
        });
        let dialect = Dialect {
            segmentation: match self.segmentation {
                None => Segmentation::Absent,
                Some(DipoSegmentation { scheme: None }) => Segmentation::Ends,
                Some(DipoSegmentation { scheme: Some(scheme) }) => Segmentation::Tags(scheme),
            },
            breaks_at_paragraphs: true,
            full_windows: self.encoder_window_size.is_none(),
            biaffine_pointer: self.attention_type == "biaffine",
            labels_from_last_edu: self.label_input_pooling == "last_edu",
            single_cjk_characters: self.split_cjk_tokens,
        };
        let windows =
            Windows { stride: self.encoder_window_size.unwrap_or(1), context: self.stride };
        stored(
            file,
            &self.model_name,
            windows,
            labels.collect(),
            dialect,
            self.peft.map_or(0.0, |lora| lora.alpha / lora.r),
        )
    }
}

/// Weights with their PEFT LoRA adapters, where they have any, added in.
struct Merged {
    checkpoint: Checkpoint,
    scale: f64,
}

impl SimpleBackend for Merged {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: Init,
        dtype: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        let base = self.checkpoint.get(shape, name, init, dtype, device)?;
        let factor = |part| {
            name.strip_suffix("weight").map(|stem| format!("{stem}lora_{part}.default.weight"))
        };
        match factor("A").zip(factor("B")).filter(|(down, _)| self.contains_tensor(down)) {
            Some((down, up)) => {
                base + self
                    .get_unchecked(&up, dtype, device)?
                    .matmul(&self.get_unchecked(&down, dtype, device)?)?
                    * self.scale
            }
            None => Ok(base),
        }
    }

    fn get_unchecked(
        &self,
        name: &str,
        dtype: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        self.checkpoint.get_unchecked(name, dtype, device)
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.checkpoint.contains_tensor(name)
    }
}
