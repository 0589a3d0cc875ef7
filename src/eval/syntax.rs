//! Scores for the dependency parser.

use std::fmt;

use anyhow::Result;

use crate::models::syntax::Syntax;
use crate::punct::Sentence;
use crate::rst::parseval::Counts;

const SENTENCES_AT_ONCE: usize = 64;

/// `gold` with the parser's own tags and trees, and the view of each sentence's slots.
pub fn parse_all(
    syntax: &Syntax,
    gold: &[Sentence],
    allowed: impl Fn(&str) -> bool,
) -> Result<(Vec<Sentence>, Vec<Vec<f32>>)> {
    let mut parsed = gold.to_vec();
    let mut views = Vec::new();
    for sentences in parsed.chunks_mut(SENTENCES_AT_ONCE) {
        views.extend(syntax.annotate(&syntax.features(sentences)?, sentences, &allowed)?);
    }
    Ok((parsed, views))
}

/// The sentence ends that it finds in `gold` as a transcript: run together, as written, in lower case.
pub fn sentence_ends(syntax: &Syntax, gold: &[Sentence]) -> Result<Counts> {
    let mut counts = Counts::default();
    for sentences in gold.chunks(SENTENCES_AT_ONCE) {
        let mut whole = Sentence::default();
        let mut starts = Vec::new();
        for sentence in sentences.iter().map(Sentence::as_written) {
            starts.extend((0..sentence.words.len()).map(|word| word == 0));
            whole = whole.followed_by(sentence);
        }
        whole.words.iter_mut().for_each(|word| word.token.form = word.token.form.to_lowercase());
        for (odds, starts) in
            syntax.start_odds(&syntax.features(&[whole])?)?.into_iter().zip(starts).skip(1)
        {
            let [matched, predicted, gold] =
                [starts && odds > 0.0, odds > 0.0, starts].map(usize::from);
            counts += Counts { matched, predicted, gold };
        }
    }
    Ok(counts)
}

/// Percentages of words, which leave marks out.
pub struct Attachment {
    pub tags: f64,
    pub unlabelled: f64,
    /// As in the CoNLL 2018 task, a relation's subtype does not count.
    pub labelled: f64,
}

impl Attachment {
    pub fn measure(gold: &[Sentence], parsed: &[Sentence]) -> Self {
        let words = || gold.iter().zip(parsed).flat_map(|(a, b)| a.words.iter().zip(&b.words));
        let percent = |count: usize| 100.0 * count as f64 / words().count() as f64;
        let attached = || words().filter(|(gold, own)| gold.head == own.head);
        let labelled = attached().filter(|(gold, own)| {
            gold.relation.split(':').next() == own.relation.split(':').next()
        });
        Self {
            tags: percent(words().filter(|(gold, own)| gold.tag == own.tag).count()),
            unlabelled: percent(attached().count()),
            labelled: percent(labelled.count()),
        }
    }
}

impl fmt::Display for Attachment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "UPOS {:.1}, UAS {:.1}, LAS {:.1}", self.tags, self.unlabelled, self.labelled)
    }
}
