//! `rhetor eval parser`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::cli::options::ParserOptions;
use crate::cli::{print, progress_bar};
use crate::corpus::{Document, Recipe, Split};
use crate::eval::parser::Scores;
use crate::eval::{figure, table};

#[derive(clap::Args)]
pub struct EvalParser {
    /// The folder that the recipe's corpus paths start from
    #[arg(long, value_name = "FOLDER")]
    data: PathBuf,
    /// The corpora and label map, as changes to the bundled parser's recipe
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// Corpora of the recipe, or `all` [default: its first]
    #[arg(long, value_delimiter = ',')]
    corpus: Vec<String>,
    /// The part of each corpus to score
    #[arg(long, value_enum, default_value = "test")]
    split: Split,
    /// Give the parser the gold EDUs, not raw text
    #[arg(long)]
    gold_edus: bool,
    /// Leave out the pairs, which take most of the time
    #[arg(long)]
    trees_only: bool,
    /// A row for each genre, which is the second part of a name such as GUM_news_flood
    #[arg(long)]
    by_genre: bool,
    /// Print the counts as JSON, each label's included
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    parser: ParserOptions,
}

impl EvalParser {
    pub fn run(&self) -> Result<()> {
        let groups = self.groups()?;
        let parser = self.parser.load()?;
        let bar = progress_bar(groups.len(), "sets");
        let scores = bar.wrap_iter(groups.iter()).map(|(name, documents)| {
            Ok((name, Scores::measure(&parser, documents, self.gold_edus, !self.trees_only)?))
        });
        let scores: BTreeMap<_, _> = scores.collect::<Result<_>>()?;
        bar.finish_and_clear();
        if self.json {
            return print(&(serde_json::to_string(&scores)? + "\n"));
        }
        let row = |(name, scores): (&&String, &Scores)| {
            [name.to_string(), groups[*name].len().to_string()]
                .into_iter()
                .chain(scores.figures().map(figure))
                .collect()
        };
        print(&table(
            &[&["Corpus", "Documents"][..], &Scores::COLUMNS].concat(),
            &scores.iter().map(row).collect::<Vec<_>>(),
        ))
    }

    fn groups(&self) -> Result<BTreeMap<String, Vec<Document>>> {
        let recipe = Recipe::load(self.recipe.as_deref())?;
        let names: Vec<&str> = recipe.corpora.iter().map(|corpus| corpus.name.as_str()).collect();
        for name in &self.corpus {
            ensure!(
                name == "all" || names.contains(&name.as_str()),
                "the recipe has no corpus {name}; use all or one of {}",
                names.join(", ")
            );
        }
        let mut groups: BTreeMap<String, Vec<Document>> = BTreeMap::new();
        for (index, corpus) in recipe.corpora.iter().enumerate() {
            if self.corpus.iter().any(|name| name == "all" || *name == corpus.name)
                || (self.corpus.is_empty() && index == 0)
            {
                for document in recipe.documents(corpus, &self.data, self.split)? {
                    let genre = document.name.split('_').nth(1).filter(|_| self.by_genre);
                    let name = genre
                        .map_or(corpus.name.clone(), |genre| format!("{} {genre}", corpus.name));
                    groups.entry(name).or_default().push(document);
                }
            }
        }
        Ok(groups)
    }
}
