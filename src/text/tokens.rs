//! Text into the encoder's tokens, word by word, so that every token's place in the caller's own
//! string is known whatever the tokenizer normalises.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, anyhow};
use tokenizers::{NormalizedString, Normalizer, Tokenizer};
use unicode_segmentation::UnicodeSegmentation;

use super::layout::{self, Word, is_blank, is_unspaced};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tokens {
    pub ids: Vec<u32>,
    /// The byte at which an EDU would start with each token; `None` inside a character.
    pub starts: Vec<Option<usize>>,
    /// Whether a paragraph break lies just before each token.
    pub after_break: Vec<bool>,
}

impl Tokens {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn truncate(&mut self, length: usize) {
        self.ids.truncate(length);
        self.starts.truncate(length);
        self.after_break.truncate(length);
    }

    /// Drops the first `count` tokens.
    pub fn skip(&mut self, count: usize) {
        self.ids.drain(..count);
        self.starts.drain(..count);
        self.after_break.drain(..count);
    }

    /// Adds a token that stands for no text.
    pub fn push(&mut self, id: u32) {
        self.ids.push(id);
        self.starts.push(None);
        self.after_break.push(false);
    }

    /// 1 if the token opens a paragraph, plus 2 if it closes one.
    pub fn paragraph_mark(&self, token: usize) -> usize {
        let broken = |token| usize::from(self.after_break.get(token) == Some(&true));
        broken(token) + 2 * broken(token + 1)
    }

    /// For each of the ascending `bytes`, the first token that starts there or later.
    pub fn at(&self, bytes: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut token = 0;
        let advance = |byte| {
            token += self.starts[token..].iter().take_while(|start| **start < Some(byte)).count();
            token
        };
        bytes.into_iter().map(advance).collect()
    }

    /// The bytes of `text` in the EDUs that start at the tokens `firsts`. They cover all of the
    /// text that is not blank.
    pub fn edus(&self, text: &str, firsts: &[usize]) -> Vec<Range<usize>> {
        let inner = firsts.iter().skip(1).filter_map(|&first| self.starts[first]);
        let cuts: Vec<usize> = [0].into_iter().chain(inner).chain([text.len()]).collect();
        cuts.windows(2).map(|cut| layout::trim(text, cut[0]..cut[1])).collect()
    }
}

/// How another implementation's parser splits words.
#[derive(Clone, Copy, Debug, Default)]
pub struct TokenRules {
    /// A Chinese or Japanese token is split into its characters.
    pub single_cjk_characters: bool,
    /// An EDU may start after a lone word-start marker.
    pub cuts_after_marker: bool,
}

/// Remembers the words that it has met, since splitting them is the slow part.
pub struct WordTokenizer<'a> {
    vocabulary: &'a Tokenizer,
    rules: TokenRules,
    /// Each token's id, and its offset in the word if it starts a new character.
    known: HashMap<String, Vec<(u32, Option<usize>)>>,
}

impl<'a> WordTokenizer<'a> {
    pub fn new(vocabulary: &'a Tokenizer, rules: TokenRules) -> Self {
        Self { vocabulary, rules, known: HashMap::new() }
    }

    /// The tokens of one word, which has no blanks.
    pub fn ids(&mut self, word: &str) -> Result<impl Iterator<Item = u32>> {
        self.learn(word)?;
        Ok(self.known[word].iter().map(|(id, _)| *id))
    }

    /// No token crosses any of the ascending byte positions `cuts`.
    pub fn tokenise(&mut self, text: &str, mut cuts: &[usize]) -> Result<Tokens> {
        let mut tokens = Tokens::default();
        let mut pending_break = false;
        let mut words = layout::words(text);
        if self.rules.single_cjk_characters {
            words.dedup_by(|next, last| {
                let joins = !next.opens_paragraph
                    && text[..last.bytes.end].ends_with(is_unspaced)
                    && text[next.bytes.start..].starts_with(is_unspaced);
                last.bytes.end = if joins { next.bytes.end } else { last.bytes.end };
                joins
            });
        }
        for Word { mut bytes, opens_paragraph } in words {
            let first = tokens.len();
            while let Some((&cut, later)) = cuts.split_first().filter(|(cut, _)| **cut < bytes.end)
            {
                if cut > bytes.start {
                    self.read_word(text, bytes.start..cut, &mut tokens)?;
                    bytes.start = cut;
                }
                cuts = later;
            }
            self.read_word(text, bytes, &mut tokens)?;
            tokens.after_break.resize(tokens.len(), false);
            pending_break |= opens_paragraph;
            if let Some(after_break) = tokens.after_break.get_mut(first) {
                *after_break = std::mem::take(&mut pending_break) && first > 0;
            }
        }
        Ok(tokens)
    }

    fn learn(&mut self, word: &str) -> Result<()> {
        if !self.known.contains_key(word) {
            self.known.insert(word.to_owned(), self.split(word)?);
        }
        Ok(())
    }

    fn read_word(&mut self, text: &str, bytes: Range<usize>, tokens: &mut Tokens) -> Result<()> {
        let letters = || text[bytes.clone()].char_indices().filter(|(_, c)| !is_blank(*c));
        let word: String = letters().map(|(_, c)| c).collect();
        self.learn(&word)?;
        let mut places = word
            .char_indices()
            .zip(letters())
            .map(|((own, _), (original, _))| (own, original))
            .peekable();
        for &(id, offset) in &self.known[&word] {
            tokens.ids.push(id);
            let place = offset.and_then(|offset| {
                while places.next_if(|(own, _)| *own < offset).is_some() {}
                places.peek().copied()
            });
            tokens.starts.push(place.map(|(_, original)| bytes.start + original));
        }
        Ok(())
    }

    /// A Unigram vocabulary lists the special tokens too, so text that spells one is read in parts.
    fn split(&self, word: &str) -> Result<Vec<(u32, Option<usize>)>> {
        let specials = self.vocabulary.get_added_vocabulary().get_vocab().keys();
        let spelled = specials.flat_map(|special| word.match_indices(special.as_str()));
        let mut cuts: Vec<usize> = spelled
            .map(|(start, _)| word.ceil_char_boundary(start + 1))
            .chain([0, word.len()])
            .collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut pieces = Vec::new();
        for cut in cuts.windows(2) {
            let part = self.split_plain(&word[cut[0]..cut[1]])?;
            pieces.extend(
                part.into_iter().map(|(id, start)| (id, start.map(|start| cut[0] + start))),
            );
        }
        Ok(pieces)
    }

    fn split_plain(&self, word: &str) -> Result<Vec<(u32, Option<usize>)>> {
        // The space is how byte-level vocabularies know the start of a word.
        let encoding =
            self.vocabulary.encode(format!(" {word}"), false).map_err(|error| anyhow!(error))?;
        let mut pieces = Vec::new();
        for (&id, &(start, end)) in encoding.get_ids().iter().zip(encoding.get_offsets()) {
            let start = if pieces.is_empty() { 0 } else { start.saturating_sub(1) };
            let bytes = start..end.saturating_sub(1);
            match self
                .rules
                .single_cjk_characters
                .then(|| self.characters(word, id, bytes.clone()))
                .flatten()
            {
                Some(characters) => pieces.extend(characters),
                None => pieces.push((id, bytes)),
            }
        }
        // A lone word-start marker claims the character after it.
        let mut reached = 0;
        let mut graphemes = word.grapheme_indices(true).map(|(start, _)| start).peekable();
        let pieces = pieces.into_iter().enumerate().map(|(index, (id, bytes))| {
            let fresh = bytes.start >= reached
                || (self.rules.cuts_after_marker && index == 1 && bytes.start == 0);
            reached = reached.max(bytes.end).max(bytes.start + 1);
            while graphemes.next_if(|start| *start < bytes.start).is_some() {}
            (id, (fresh && graphemes.peek() == Some(&bytes.start)).then_some(bytes.start))
        });
        Ok(pieces.collect())
    }

    /// A token as one for each character, if any is Chinese or Japanese and the vocabulary has them all.
    fn characters(
        &self,
        word: &str,
        id: u32,
        bytes: Range<usize>,
    ) -> Option<Vec<(u32, Range<usize>)>> {
        let text = word
            .get(bytes.clone())
            .filter(|text| text.chars().count() > 1 && text.contains(is_unspaced))?;
        let marked = self.vocabulary.id_to_token(id)?.starts_with('▁');
        let character = |(offset, c): (usize, char)| {
            let mut piece = NormalizedString::from(c.to_string());
            self.vocabulary
                .get_normalizer()
                .map_or(Ok(()), |normalizer| normalizer.normalize(&mut piece))
                .ok()?;
            let marker = if marked && offset == 0 { "▁" } else { "" };
            let start = bytes.start + offset;
            Some((
                self.vocabulary.token_to_id(&[marker, piece.get()].concat())?,
                start..start + c.len_utf8(),
            ))
        };
        text.char_indices().map(character).collect()
    }
}
