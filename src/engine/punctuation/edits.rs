//! Rephrasing: finding the phrases that a request names, and rearranging them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::reading::Reading;
use super::{Move, PunctuationRequest, Punctuator, Reference, RephraseRequest, Rephrased};
use crate::engine::Error;
use crate::models::dmrst::{Pause, tile};
use crate::punct::{Arrangement, Sentence, Side};

const MOST_EDITS: usize = 256;

pub struct Edits {
    moves: Vec<Move>,
    deletions: Vec<Reference>,
}

impl RephraseRequest {
    pub fn split(self) -> (PunctuationRequest, Edits) {
        let Self { language, text, words, conllu, moves, delete } = self;
        let (moves, deletions) = (moves.unwrap_or_default(), delete.unwrap_or_default());
        (PunctuationRequest { language, text, words, conllu }, Edits { moves, deletions })
    }
}

impl Edits {
    pub fn is_empty(&self) -> bool {
        self.moves.is_empty() && self.deletions.is_empty()
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        Error::unless(!self.is_empty(), "move", "give a phrase to move or to delete")?;
        for (field, count) in [("move", self.moves.len()), ("delete", self.deletions.len())] {
            Error::unless(count <= MOST_EDITS, field, format_args!("list at most {MOST_EDITS}"))?;
        }
        let unclear = self.moves.iter().position(|own| own.before.is_some() == own.after.is_some());
        unclear.map_or(Ok(()), |at| {
            Err(Error::invalid(&format!("move[{at}]"), "give exactly one of before and after"))
        })
    }
}

impl Punctuator {
    pub async fn rephrase(
        &self,
        request: &PunctuationRequest,
        edits: Edits,
        pause: &impl Pause,
    ) -> Result<Rephrased, Error> {
        let (model, mut sentences) = (self.model(&request.language)?, Vec::new());
        let mut reading = Reading::new(self, request, true, pause).await?;
        while let Some(batch) = reading.next(pause).await? {
            sentences.extend(batch.into_iter().map(|(sentence, _)| sentence));
        }
        let (finder, mut changed) = (Finder::new(&sentences), BTreeMap::new());
        for (at, Move { phrase, before, after }) in edits.moves.iter().enumerate() {
            pause().await?;
            let (sentence, mut phrases) = finder.phrases(phrase, &format!("move[{at}].phrase"))?;
            let (side, name) =
                if before.is_some() { (Side::Before, "before") } else { (Side::After, "after") };
            let field = format!("move[{at}].{name}");
            let (other, words) =
                finder.words(before.as_ref().or(after.as_ref()).unwrap_or(phrase), &field)?;
            Error::unless(
                other == sentence,
                &field,
                "is in another sentence; name a word of the phrase's own",
            )?;
            if side == Side::After {
                phrases.reverse();
            }
            let own = changed
                .entry(sentence)
                .or_insert_with(|| Arrangement::new(model, &sentences[sentence]));
            let landmark = if side == Side::Before { words.start } else { words.end - 1 };
            let shifted =
                phrases.into_iter().try_for_each(|phrase| own.shift(phrase, side, landmark));
            shifted.map_err(|error| Error::invalid(&field, error))?;
        }
        for (at, reference) in edits.deletions.iter().enumerate() {
            pause().await?;
            let (sentence, phrases) = finder.phrases(reference, &format!("delete[{at}]"))?;
            let own = changed
                .entry(sentence)
                .or_insert_with(|| Arrangement::new(model, &sentences[sentence]));
            phrases.into_iter().for_each(|phrase| own.delete(phrase));
        }
        let (mut kept, mut orphaned_gap) = (Vec::new(), None::<&str>);
        for (at, old) in sentences.iter().enumerate() {
            let Some(mut new) =
                changed.get(&at).map_or_else(|| Some(old.clone()), Arrangement::finish)
            else {
                orphaned_gap =
                    orphaned_gap.or(Some(old.leading_gap()).filter(|gap| gap.contains('\n')));
                continue;
            };
            // A paragraph outlives its first sentence.
            if let Some(gap) = orphaned_gap.take().filter(|_| !old.leading_gap().contains('\n')) {
                gap.clone_into(&mut new.first_token().gap);
            }
            kept.push(new);
        }
        Ok(Rephrased { text: reading.write(&kept) })
    }
}

struct Finder<'a> {
    sentences: &'a [Sentence],
    /// Each sentence's words among all.
    rows: Vec<Range<usize>>,
    /// The letters of all words, and the byte at which each word starts there.
    letters: String,
    starts: Vec<usize>,
}

/// Marks, spaces and case are no part of a name, so "$5" also names "$" and "5".
fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

impl<'a> Finder<'a> {
    fn new(sentences: &'a [Sentence]) -> Self {
        let (mut all, mut starts) = (String::new(), vec![0]);
        for word in sentences.iter().flat_map(|sentence| &sentence.words) {
            // A contraction is named as it is written, and its first word stands for it.
            let written = word.contraction.as_ref().unwrap_or(&word.token.form);
            all.extend(letters(written).filter(|_| !word.contracted));
            starts.push(all.len());
        }
        Self {
            sentences,
            rows: tile(sentences.iter().map(|one| one.words.len())),
            letters: all,
            starts,
        }
    }

    /// A sentence, and some of its words.
    fn words(&self, reference: &Reference, field: &str) -> Result<(usize, Range<usize>), Error> {
        let count = self.starts.len() - 1;
        let words = match reference {
            Reference::Place(place) => {
                Error::unless(
                    *place < count,
                    field,
                    format_args!("must be from 0 to {}", count - 1),
                )?;
                *place..place + 1
            }
            Reference::Words(name) => {
                let wanted: String = letters(name).collect();
                let mut found = (0..count).filter_map(|word| {
                    let (start, end) = (self.starts[word], self.starts[word] + wanted.len());
                    let last = word + self.starts[word..].partition_point(|&other| other < end);
                    let is_whole = self.starts[word + 1] > start
                        && last > word
                        && self.starts.get(last) == Some(&end);
                    (is_whole && self.letters[start..end] == wanted).then_some(word..last)
                });
                let first = found.next().ok_or_else(|| {
                    Error::invalid(
                        field,
                        "the text lacks these words; give them as they stand there",
                    )
                })?;
                Error::unless(
                    found.next().is_none(),
                    field,
                    "these words occur more than once; give more of them, or a word's place",
                )?;
                first
            }
        };
        let sentence = self.rows.partition_point(|rows| rows.end <= words.start);
        let rows = &self.rows[sentence];
        Error::unless(
            words.end <= rows.end,
            field,
            "these words cross a sentence's end; name a part of one",
        )?;
        let (own, end) = (&self.sentences[sentence].words, words.end - rows.start);
        let rest = own[end..]
            .iter()
            .take_while(|word| word.contracted && matches!(reference, Reference::Words(_)));
        Ok((sentence, words.start - rows.start..end + rest.count()))
    }

    /// A sentence, and the phrases that make up just the named words, in order.
    fn phrases(&self, reference: &Reference, field: &str) -> Result<(usize, Vec<usize>), Error> {
        let (sentence, mut words) = self.words(reference, field)?;
        let (own, phrases) = (&self.sentences[sentence], self.sentences[sentence].phrases());
        let tops = words
            .clone()
            .filter(|&word| phrases.heads[word].is_none_or(|head| !words.contains(&head)));
        let tops: Vec<usize> = tops.collect();
        // A sign such as $ has no letters, and comes along.
        let is_sign = |word: usize| letters(&own.words[word].token.form).next().is_none();
        let spans = tops.iter().map(|&top| phrases.spans[top].clone());
        let whole = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        if matches!(reference, Reference::Place(_))
            || whole.clone().all(|word| words.contains(&word) || is_sign(word))
        {
            words = whole.clone();
        }
        let shown: Vec<&str> =
            own.words[whole.clone()].iter().take(12).map(|word| &*word.token.form).collect();
        let more = if whole.len() > shown.len() { " …" } else { "" };
        let mend = format_args!(
            "these words are only part of the phrase \"{}{more}\"; name a whole one",
            shown.join(" ")
        );
        Error::unless(words == whole, field, mend).map(|()| (sentence, tops))
    }
}
