//! A parser's recipe: its architecture, training settings, corpora and label map.
//! `config/parser.toml` documents each field.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::models::dmrst::Architecture;
use crate::rst::read::UNATTACHED;
use crate::rst::{Label, Nuclearity};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    format: u32,
    pub architecture: Architecture,
    pub training: Settings,
    pub pairs: PairSettings,
    #[serde(rename = "corpus")]
    pub corpora: Vec<Corpus>,
    classes: BTreeMap<String, Vec<String>>,
    pub(super) disrpt: Disrpt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub seed: u64,
    pub epochs: usize,
    pub adapter_rate: f32,
    pub head_rate: f32,
    pub warmup_steps: usize,
    pub weight_decay: f32,
    pub clip: f32,
    pub averaging: f32,
    pub dropout: f64,
    pub segmentation_weight: f64,
    pub min_label_count: usize,
    pub step_tokens: usize,
    #[serde(default)]
    pub paragraph_dropout: f64,
    pub token_dropout: f64,
    /// If there are any, only weights whose names start with one of these are trained.
    #[serde(default)]
    pub only: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PairSettings {
    pub per_step: usize,
    pub skip_steps: usize,
    pub measured: f64,
    pub max_tokens: usize,
    pub balance: f64,
    pub cut: f64,
    pub incremental: f64,
    pub comma: f64,
    pub distillation: f64,
    pub favour: BTreeMap<Label, f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Disrpt {
    pub multinuclear: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Corpus {
    pub name: String,
    /// A folder of `train`, `dev` and `test` folders of tree files.
    pub trees: Option<PathBuf>,
    /// A folder in the DISRPT shared tasks' layout.
    pub disrpt: Option<PathBuf>,
    /// A folder or file of unlabelled text, for a teacher to label.
    pub text: Option<PathBuf>,
    /// CoNLL-U files, laid out as `trees`, that give the raw text.
    pub words: Option<PathBuf>,
    /// Marks stand apart from words, and must be put back.
    pub tokenised: bool,
    pub documents: f64,
    pub pairs: f64,
    pub segmentation: bool,
    /// Labels that the corpus never uses are not counted against.
    pub mask_labels: bool,
    /// Its relation names are the parser's senses.
    pub senses: bool,
    /// The types or subtypes of signal to learn, from a `.rs4` file beside each tree.
    pub signals: Vec<String>,
    /// If there are any, only documents whose names start with one of these are read.
    pub include: Vec<String>,
    /// Documents whose names start with one of these are left out.
    pub exclude: Vec<String>,
    /// By relation name in lower case, a class or nuclearity that overrides the usual one.
    pub relations: BTreeMap<String, String>,
    pub nuclearity: BTreeMap<String, Nuclearity>,
}

impl Default for Corpus {
    fn default() -> Self {
        Self {
            name: "corpus".to_owned(),
            trees: None,
            disrpt: None,
            text: None,
            words: None,
            tokenised: false,
            documents: 1.0,
            pairs: 1.0,
            segmentation: true,
            mask_labels: false,
            senses: false,
            signals: Vec::new(),
            include: Vec::new(),
            exclude: Vec::new(),
            relations: BTreeMap::new(),
            nuclearity: BTreeMap::new(),
        }
    }
}

impl Corpus {
    /// `name` is a document's, or that of a file of text.
    pub(super) fn wants(&self, name: &str) -> bool {
        let is_among = |starts: &[String]| starts.iter().any(|start| name.starts_with(start));
        (self.include.is_empty() || is_among(&self.include)) && !is_among(&self.exclude)
    }
}

/// A corpus that names no folder takes the keys that it lacks from its namesake in `bundled`.
fn inherit(bundled: &[Value], corpus: Value) -> Value {
    let namesake = bundled.iter().find(|other| other.get("name") == corpus.get("name"));
    let placed = ["trees", "disrpt", "text"].iter().any(|key| corpus.get(key).is_some());
    match (namesake, corpus) {
        (Some(Value::Table(keys)), Value::Table(own)) if !placed => {
            Value::Table(keys.clone().into_iter().chain(own).collect())
        }
        (_, corpus) => corpus,
    }
}

/// The `bundled` recipe, with the file at `path` laid over it.
pub fn overlaid<T: DeserializeOwned>(
    bundled: &str,
    path: Option<&Path>,
    check: impl FnOnce(&T) -> Result<()>,
) -> Result<T> {
    let mut table: Table = bundled.parse()?;
    let Some(path) = path else { return Ok(table.try_into()?) };
    let overlay = || {
        for (key, value) in super::read_text(path)?.parse::<Table>()? {
            match (table.get_mut(&key), value) {
                (Some(Value::Table(section)), Value::Table(changes)) => section.extend(changes),
                (Some(Value::Array(bundled)), Value::Array(own)) if key == "corpus" => {
                    *bundled = own.into_iter().map(|corpus| inherit(bundled, corpus)).collect();
                }
                (_, value) => drop(table.insert(key, value)),
            }
        }
        let format = &table["format"];
        ensure!(
            *format == Value::Integer(1),
            "it has format {format} and this rhetor reads 1; upgrade rhetor"
        );
        let recipe = table.try_into()?;
        check(&recipe).map(|()| recipe)
    };
    overlay().with_context(|| format!("in the recipe {}", path.display()))
}

pub fn check_shares(shares: &[(&str, f64)]) -> Result<()> {
    for (name, share) in shares {
        ensure!((0.0..=1.0).contains(share), "{name} must be between 0 and 1");
    }
    Ok(())
}

impl Settings {
    /// Whether the weights of this name are trained.
    pub fn trains(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|start| name.starts_with(start))
    }

    pub fn check(&self) -> Result<()> {
        ensure!(self.epochs > 0, "epochs must be 1 or more");
        for (name, share) in [("dropout", self.dropout), ("averaging", self.averaging.into())] {
            ensure!((0.0..1.0).contains(&share), "{name} must be at least 0 and less than 1");
        }
        check_shares(&[
            ("paragraph_dropout", self.paragraph_dropout),
            ("token_dropout", self.token_dropout),
        ])
    }
}

impl Recipe {
    /// The bundled parser's recipe, with the file at `path` laid over it.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        overlaid(include_str!("../../config/parser.toml"), path, |recipe: &Self| {
            ensure!(!recipe.corpora.is_empty(), "it needs at least one [[corpus]]");
            ensure!(recipe.architecture.label_size > 0, "label_size must be 1 or more");
            let Architecture { adapter_rank, frozen_layers, dropped_layers, .. } =
                recipe.architecture;
            ensure!(
                adapter_rank > 0 || frozen_layers + dropped_layers == 0,
                "frozen_layers and dropped_layers need an adapter_rank of 1 or more"
            );
            let PairSettings { cut, incremental, comma, measured, .. } = recipe.pairs;
            check_shares(&[
                ("cut", cut),
                ("incremental", incremental),
                ("comma", comma),
                ("measured", measured),
            ])?;
            let is_masked_text = |corpus: &Corpus| corpus.text.is_some() && corpus.mask_labels;
            ensure!(
                !recipe.corpora.iter().any(is_masked_text),
                "a corpus of `text` has no labels to mask"
            );
            recipe.training.check()
        })
    }

    pub(super) fn label(&self, corpus: &Corpus, raw: &Label) -> Result<Label> {
        let name = raw.class.to_lowercase();
        let usual = self.classes.iter().find(|(class, names)| {
            class.to_lowercase() == name || names.iter().any(|other| other.to_lowercase() == name)
        });
        let class =
            corpus.relations.get(&name).or(usual.map(|(class, _)| class)).map(String::as_str);
        let class = class.or((name == UNATTACHED).then_some(UNATTACHED));
        let class = class.with_context(|| {
            format!("the relation {name:?} has no class; add it under [classes] in the recipe")
        })?;
        Ok(Label::new(class, corpus.nuclearity.get(&name).copied().unwrap_or(raw.nuclearity)))
    }
}
