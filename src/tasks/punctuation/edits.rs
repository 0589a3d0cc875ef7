//! Rephrasing: finding the phrases that a request names, and rearranging them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::reading::Reading;
use super::{Move, PunctuationRequest, Reference, RephraseRequest, Rephrased};
use crate::engine::{Caller, Error, Pending};
use crate::ops::tile;
use crate::punct::{Arrangement, Model, Sentence, Side};
use crate::tasks::Engine;

const MOST_EDITS: usize = 256;

/// A change to one sentence, by its phrases and words.
enum Edit {
    Shift { phrase: usize, side: Side, landmark: usize, field: String },
    Delete(usize),
}

impl Engine {
    /// Moves or deletes phrases with their marks, and mends the punctuation.
    pub fn rephrase(&self, request: RephraseRequest) -> Pending<Rephrased> {
        let RephraseRequest { language, text, words, conllu, moves, delete } = request;
        let moves = moves.unwrap_or_default();
        let deletions = delete.unwrap_or_default();
        let request = PunctuationRequest { language, text, words, conllu };
        let checked = check(&moves, &deletions);
        let run =
            async |reading, caller: &Caller| rephrase(reading, caller, moves, deletions).await;
        checked.map(|()| self.read_then(request, true, run)).into()
    }
}

fn check(moves: &[Move], deletions: &[Reference]) -> Result<(), Error> {
    Error::unless(moves.len() + deletions.len() > 0, "move", "give a phrase to move or to delete")?;
    for (field, count) in [("move", moves.len()), ("delete", deletions.len())] {
        Error::unless(count <= MOST_EDITS, field, format_args!("list at most {MOST_EDITS}"))?;
    }
    let unclear = moves.iter().position(|own| own.before.is_some() == own.after.is_some());
    unclear.map_or(Ok(()), |at| {
        Err(Error::invalid(&format!("move[{at}]"), "give exactly one of before and after"))
    })
}

async fn rephrase(
    mut reading: Reading,
    caller: &Caller,
    moves: Vec<Move>,
    deletions: Vec<Reference>,
) -> Result<Rephrased, Error> {
    let sentences = reading.map(caller, |_, sentence, _| sentence).await?;
    let is_long = sentences.len() > 1;
    let find = move || (Finder::new(&sentences).edits(&moves, &deletions), sentences);
    let (edits, sentences) = caller.offload(is_long, find).await?;
    let mut edits = edits?;
    let mut kept = Vec::new();
    let mut orphaned_gap = None;
    for (at, old) in sentences.into_iter().enumerate() {
        let gap = Some(old.leading_gap().to_owned()).filter(|gap| gap.contains('\n'));
        let new = match edits.remove(&at) {
            Some(edits) => {
                let model = reading.model.clone();
                caller.run(old.words.len(), move |_| Ok(apply(&model, &old, edits))).await??
            }
            None => Some(old),
        };
        let Some(mut new) = new else {
            orphaned_gap = orphaned_gap.or(gap);
            continue;
        };
        // A paragraph outlives its first sentence.
        if let Some(orphaned) = orphaned_gap.take().filter(|_| gap.is_none()) {
            new.first_token().gap = orphaned;
        }
        kept.push(new);
    }
    Ok(Rephrased { text: reading.write(&kept) })
}

/// `None` if no word is left.
fn apply(model: &Model, sentence: &Sentence, edits: Vec<Edit>) -> Result<Option<Sentence>, Error> {
    let mut arrangement = Arrangement::new(model, sentence);
    for edit in edits {
        match edit {
            Edit::Shift { phrase, side, landmark, field } => arrangement
                .shift(phrase, side, landmark)
                .map_err(|error| Error::invalid(&field, error))?,
            Edit::Delete(phrase) => arrangement.delete(phrase),
        }
    }
    Ok(arrangement.finish())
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
        let mut all = String::new();
        let mut starts = vec![0];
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

    /// Each changed sentence's edits, in order.
    fn edits(
        &self,
        moves: &[Move],
        deletions: &[Reference],
    ) -> Result<BTreeMap<usize, Vec<Edit>>, Error> {
        let mut edits = BTreeMap::<usize, Vec<Edit>>::new();
        for (at, Move { phrase, before, after }) in moves.iter().enumerate() {
            let (sentence, mut phrases) = self.phrases(phrase, &format!("move[{at}].phrase"))?;
            let (side, name) =
                if before.is_some() { (Side::Before, "before") } else { (Side::After, "after") };
            let field = format!("move[{at}].{name}");
            let (other, words) =
                self.words(before.as_ref().or(after.as_ref()).unwrap_or(phrase), &field)?;
            Error::unless(
                other == sentence,
                &field,
                "is in another sentence; name a word of the phrase's own",
            )?;
            if side == Side::After {
                phrases.reverse();
            }
            let landmark = if side == Side::Before { words.start } else { words.end - 1 };
            let shift = |phrase| Edit::Shift { phrase, side, landmark, field: field.clone() };
            edits.entry(sentence).or_default().extend(phrases.into_iter().map(shift));
        }
        for (at, reference) in deletions.iter().enumerate() {
            let (sentence, phrases) = self.phrases(reference, &format!("delete[{at}]"))?;
            edits.entry(sentence).or_default().extend(phrases.into_iter().map(Edit::Delete));
        }
        Ok(edits)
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
                    let start = self.starts[word];
                    let end = self.starts[word] + wanted.len();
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
        let own = &self.sentences[sentence].words;
        let end = words.end - rows.start;
        let rest = own[end..]
            .iter()
            .take_while(|word| word.contracted && matches!(reference, Reference::Words(_)));
        Ok((sentence, words.start - rows.start..end + rest.count()))
    }

    /// A sentence, and the phrases that make up just the named words, in order.
    fn phrases(&self, reference: &Reference, field: &str) -> Result<(usize, Vec<usize>), Error> {
        let (sentence, mut words) = self.words(reference, field)?;
        let own = &self.sentences[sentence];
        let phrases = self.sentences[sentence].phrases();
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
