//! The capital at a sentence's start.

use super::Word;
use crate::text::marks::APOSTROPHES;

/// Only a word that is all in lower case changes, and only to a capital that lowers back to it.
pub fn capitalise(word: &mut Word) {
    for form in [&mut word.token.form].into_iter().chain(&mut word.contraction) {
        let Some(first) = form.chars().next() else { continue };
        let capital = first.to_uppercase().to_string();
        let is_address = form.contains(['@', '/']) || form.starts_with("www.");
        if !is_address
            && !form.contains(char::is_uppercase)
            && capital.to_lowercase() == first.to_string()
        {
            form.replace_range(..first.len_utf8(), &capital);
        }
    }
}

/// For a word that no longer opens its sentence. Names keep their capitals, as does "I".
pub fn uncapitalise(word: &mut Word) {
    let stem = word.token.form.split(APOSTROPHES).next().unwrap_or_default();
    let has_more = stem.chars().skip(1).any(char::is_uppercase);
    if !(has_more || word.tag == "PROPN" || (word.tag == "PRON" && stem.chars().count() == 1)) {
        for form in [&mut word.token.form].into_iter().chain(&mut word.contraction) {
            *form = form.to_lowercase();
        }
    }
}
