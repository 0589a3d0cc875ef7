//! `rhetor eval punctuation`

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cli::options::PunctuatorOptions;
use crate::cli::print;
use crate::corpus::{Split, treebank};
use crate::eval::punctuation::{
    Likelihood, average_edit_distance, by_mark, learned_rules, only_final_marks, restored,
};
use crate::eval::syntax::{Attachment, parse_all, sentence_ends};
use crate::eval::{figure, table};
use crate::punct::training::Settings;
use crate::punct::{Direction, Model, Sentence};
use crate::tasks::Engine;

const RULES_SHOWN: usize = 24;
/// A rarer mark has no row of its own, and a less likely rule is not shown.
const LEAST_MARKS: usize = 20;
const LEAST_PROBABILITY: f32 = 0.05;

#[derive(clap::Args)]
pub struct EvalPunctuation {
    /// A language and the folder of its treebank, such as en=ud/en_ewt
    #[arg(required = true, value_name = "LANGUAGE=FOLDER")]
    treebanks: Vec<String>,
    /// The part of each treebank to score
    #[arg(long, value_enum, ignore_case = true, default_value = "test")]
    split: Split,
    /// Leave out the model without a channel, which is trained for the comparison
    #[arg(long)]
    no_ablation: bool,
    /// Leave out everything that needs the dependency parser
    #[arg(long)]
    trees_only: bool,
    #[command(flatten)]
    models: PunctuatorOptions,
}

/// One language's rows of the three tables, and its own tables.
struct Report {
    rows: [Vec<String>; 3],
    details: String,
}

impl EvalPunctuation {
    pub fn run(&self) -> Result<()> {
        let engine = self.models.builder(self.trees_only).build()?;
        let reports = self.treebanks.iter().map(|spec| {
            let (language, folder) =
                spec.split_once('=').with_context(|| format!("write {spec} as LANGUAGE=FOLDER"))?;
            self.report(&engine, &*engine.punctuation_model(language)?, folder.into())
        });
        let reports: Vec<Report> = reports.collect::<Result<_>>()?;
        let headers: [&[&str]; 3] = [
            &["Perplexity", "Sentences", "No channel", "Fallbacks", "Full", "Fallbacks", "Channel"],
            &["AED", "Trivial", "No channel", "Gold trees", "Parsed", "Parsed, with the view"],
            &["Dependency parser", "UPOS", "UAS", "LAS", "Sentence ends F1"],
        ];
        for (at, header) in headers.iter().enumerate().take(if self.trees_only { 2 } else { 3 }) {
            let rows: Vec<_> = reports.iter().map(|report| report.rows[at].clone()).collect();
            print(&(table(header, &rows) + "\n"))?;
        }
        reports.iter().try_for_each(|report| print(&report.details))
    }

    fn report(&self, engine: &Engine, model: &Model, folder: PathBuf) -> Result<Report> {
        let train = treebank(&folder, Split::Train)?;
        let gold = treebank(&folder, self.split)?;
        let bare = (!self.no_ablation)
            .then(|| Model::train("", "", &train, Direction::Off, Settings::default()));
        let or_dash = |cell: Option<String>| cell.unwrap_or("-".to_owned());
        let distance = |own: Option<&Vec<Sentence>>| {
            or_dash(own.map(|own| format!("{:.4}", average_edit_distance(&gold, own))))
        };
        let mut rows = [(); 3].map(|()| vec![model.language.clone()]);
        rows[0].push(gold.len().to_string());
        for own in
            [bare.as_ref(), Some(model)].map(|own| own.map(|own| Likelihood::measure(own, &gold)))
        {
            rows[0].push(or_dash(own.as_ref().map(|own| format!("{:.4}", own.perplexity))));
            rows[0].push(or_dash(own.map(|own| own.fallbacks.to_string())));
        }
        rows[0].push(format!("{:?}", model.direction()));

        let from_trees = restored(model, gold.clone(), &[]);
        let mut parsed = None;
        let mut viewed = None;
        if !self.trees_only {
            let syntax = engine.models().syntax("--syntax")?;
            let (trees, views) = parse_all(syntax, &gold, |relation| model.has_relation(relation))?;
            let Attachment { tags, unlabelled, labelled } = Attachment::measure(&gold, &trees);
            let reads_text = syntax.config.running_text.contains(&model.language);
            let ends = reads_text.then(|| sentence_ends(syntax, &gold)).transpose()?;
            let ends = ends.and_then(|counts| counts.f1());
            rows[2].extend([Some(tags), Some(unlabelled), Some(labelled), ends].map(figure));
            viewed = model
                .fits(syntax.config.fingerprint)
                .then(|| restored(model, trees.clone(), &views));
            parsed = Some(restored(model, trees, &[]));
        }
        let trivial = only_final_marks(&train, gold.clone());
        let unchannelled = bare.map(|bare| restored(&bare, gold.clone(), &[]));
        let all = [
            Some(&trivial),
            unchannelled.as_ref(),
            Some(&from_trees),
            parsed.as_ref(),
            viewed.as_ref(),
        ];
        rows[1].extend(all.map(distance));
        let marks = mark_table(&model.language, &gold, &from_trees, viewed.or(parsed).as_deref());
        Ok(Report { rows, details: format!("{marks}\n{}\n", rule_table(model, &train)) })
    }
}

fn mark_table(
    language: &str,
    gold: &[Sentence],
    from_trees: &[Sentence],
    from_words: Option<&[Sentence]>,
) -> String {
    let from_words = from_words.map(|own| by_mark(gold, own)).unwrap_or_default();
    let mut marks = Vec::from_iter(by_mark(gold, from_trees));
    marks.retain(|(_, counts)| counts.gold >= LEAST_MARKS);
    marks.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.gold));
    let rows = marks.into_iter().map(|(kind, counts)| {
        let scores = [counts.f1(), from_words.get(kind).and_then(|counts| counts.f1())];
        [format!("`{kind}`"), counts.gold.to_string()]
            .into_iter()
            .chain(scores.map(figure))
            .collect()
    });
    table(
        &[&format!("F1, {language}"), "Count", "Gold trees", "Bare words"],
        &rows.collect::<Vec<_>>(),
    )
}

fn rule_table(model: &Model, train: &[Sentence]) -> String {
    let rows = learned_rules(model, train).into_iter().take(RULES_SHOWN).map(|(count, rules)| {
        let likely = rules.iter().filter(|rule| rule.probability >= LEAST_PROBABILITY);
        let likely: Vec<_> =
            likely.map(|rule| format!("`{}` {:.2}", rule.to.join(" "), rule.probability)).collect();
        vec![format!("`{}`", rules[0].from.join(" ")), count.to_string(), likely.join(", ")]
    });
    table(&[&format!("Rules, {}", model.language), "Count", "Surface"], &rows.collect::<Vec<_>>())
}
