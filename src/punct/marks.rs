//! Kinds of marks: the spellings that count as one, and the marks that come in pairs.

use crate::text::marks::{self, closer_of, is_stop};

/// It stands before a sentence's first word, and may absorb a mark there.
pub const START: &str = "^";
/// The dot that an abbreviation brings with it, which may absorb a period.
pub const ABBREVIATION: &str = "․";
pub const UNKNOWN: &str = "UNK";

const DASHES: [&str; 5] = ["--", "—", "–", "---", "-"];
/// Chinese spells these wide.
const WIDE: [(&str, &str); 8] = [
    (",", "，"),
    (".", "。"),
    (":", "："),
    (";", "；"),
    ("(", "（"),
    (")", "）"),
    ("!", "！"),
    ("?", "？"),
];
/// A model that lacks one mark of a group takes another for it.
const KIN: [&[&str]; 7] = [
    &["“", "「", "«"],
    &["”", "」", "»"],
    &[",", "،"],
    &["?", "؟"],
    &[".", "।"],
    &["...", "…"],
    &DASHES,
];

/// The kind of each of a sentence's marks. Beside each is whether it opens, if that is known;
/// straight quotes otherwise take turns.
pub fn kinds<'a>(marks: impl Iterator<Item = (&'a str, Option<bool>)>) -> Vec<String> {
    let mut open = [false; 2];
    let kind = |(form, opens): (&str, Option<bool>)| {
        let (quote, opens) = match form {
            "\"" => (0, opens),
            "``" | "„" => (0, Some(true)),
            "''" => (0, opens.or(Some(false))),
            "'" => (1, opens),
            _ => {
                let narrow = WIDE.iter().find(|(_, wide)| *wide == form);
                return narrow.map_or(form, |(narrow, _)| narrow).to_owned();
            }
        };
        open[quote] = opens.unwrap_or(!open[quote]);
        [["”", "“"], ["’", "‘"]][quote][usize::from(open[quote])].to_owned()
    };
    marks.map(kind).collect()
}

pub fn widened(kind: &str) -> &str {
    WIDE.iter().find(|(narrow, _)| *narrow == kind).map_or(kind, |(_, wide)| wide)
}

pub fn kin(kind: &str) -> &'static [&'static str] {
    KIN.iter().find(|group| group.contains(&kind)).map_or(&[], |group| group)
}

/// Whether it leans on the word after it.
pub fn opens(kind: &str) -> bool {
    kind.parse().ok().and_then(closer_of).is_some()
}

/// How many of a slot's marks lean on the word before it.
pub fn closing<'a>(kinds: impl Iterator<Item = &'a str>) -> usize {
    let kinds: Vec<&str> = kinds.collect();
    let stopped = kinds.iter().rposition(|kind| kind.ends_with(is_stop)).map_or(0, |at| at + 1);
    stopped + kinds[stopped..].iter().take_while(|kind| !opens(kind) && !is_dash(kind)).count()
}

/// [`ABBREVIATION`], if a word ends in its dot.
pub fn abbreviation(word: &str) -> Option<&'static str> {
    word.strip_suffix('.')?.ends_with(|c: char| !c.is_ascii_punctuation()).then_some(ABBREVIATION)
}

/// A bracket or a quote.
pub fn encloses(kind: &str) -> bool {
    kind.parse().is_ok_and(marks::encloses)
}

pub fn is_dash(kind: &str) -> bool {
    DASHES.contains(&kind)
}

/// Whether the marks that are `counted` on a phrase's left and right answer each other.
pub fn mirror(sides: &[Vec<&str>; 2], counted: impl Fn(&str) -> bool) -> bool {
    let [left, right] = sides.each_ref().map(|side| side.iter().filter(|kind| counted(kind)));
    left.clone().count() == right.clone().count()
        && left.zip(right.rev()).all(|(l, r)| mirrors(l, r))
}

pub fn mirrors(left: &str, right: &str) -> bool {
    left.parse().ok().and_then(closer_of).is_some_and(|closer| right.parse() == Ok(closer))
        || (left == right && (is_dash(left) || kin(",").contains(&left)))
}

/// The brackets and quotes among `kinds` that have no partner.
pub fn unmatched<'a>(kinds: impl Iterator<Item = &'a str>) -> usize {
    let mut open = Vec::new();
    let mut strays = 0;
    for kind in kinds.filter(|kind| encloses(kind)) {
        if opens(kind) {
            open.push(kind);
        } else if open.pop_if(|opener| mirrors(opener, kind)).is_none() {
            strays += 1;
        }
    }
    strays + open.len()
}
