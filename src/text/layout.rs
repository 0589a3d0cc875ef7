//! Words and paragraphs in text as people save it.
//!
//! A blank line always ends a paragraph. A single line break does so after a heading, a list item
//! or a line that stops short, or between two `Key: value` lines, and is otherwise taken for hard wrapping.

use std::ops::Range;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::offset;

/// Nobody wraps prose wider than this many columns.
const WIDEST_WRAP: usize = 160;
const WIDEST_KEY: usize = 24;
pub(super) const LINE_BREAKS: [char; 3] = ['\n', '\r', '\u{2028}'];

pub struct Word {
    /// It holds a line break where wrapping cut a word.
    pub bytes: Range<usize>,
    pub opens_paragraph: bool,
}

/// White space, or a byte order mark.
pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// Chinese and Japanese, which put no spaces between words. Korean is as wide, but does.
pub fn is_unspaced(c: char) -> bool {
    ('\u{2e80}'..'\u{1f000}').contains(&c)
        && !('\u{a960}'..='\u{d7ff}').contains(&c)
        && c.width() == Some(2)
}

/// `range` without the blanks at its ends.
pub fn trim(text: &str, range: Range<usize>) -> Range<usize> {
    let tail = text[range.clone()].trim_start_matches(is_blank);
    let start = range.end - tail.len();
    start..start + tail.trim_end_matches(is_blank).len()
}

pub fn words(text: &str) -> Vec<Word> {
    let lines = text.lines().flat_map(|line| line.split(LINE_BREAKS));
    let lines: Vec<&str> = lines.map(|line| line.trim_matches(is_blank)).collect();
    let mut words: Vec<Word> = Vec::new();
    for block in lines.split(|line| line.is_empty()) {
        // A lone long word, such as an address, overruns any width.
        let breakable = block.iter().filter(|line| line.contains(|c| c == ' ' || is_unspaced(c)));
        let width = breakable.map(|line| line.width()).max().unwrap_or(0);
        let mut in_list = false;
        for (index, line) in block.iter().enumerate() {
            let above = index.checked_sub(1).map(|above| block[above]);
            let opens = above.is_none_or(|above| is_deliberate(above, line, width, in_list));
            in_list = if opens { is_list_item(line) } else { in_list };
            for (place, word) in line.split(is_blank).filter(|word| !word.is_empty()).enumerate() {
                let bytes = offset(text, word)..offset(text, word) + word.len();
                match words.last_mut() {
                    Some(last)
                        if place == 0
                            && !opens
                            && above.is_some_and(|above| continues(above, line)) =>
                    {
                        last.bytes.end = bytes.end
                    }
                    _ => words.push(Word { bytes, opens_paragraph: place == 0 && opens }),
                }
            }
        }
    }
    words
}

/// The text on one line, as it was before any wrapping.
pub fn unwrapped(text: &str) -> String {
    let mut joined = String::with_capacity(text.len());
    let mut above = "";
    for line in text
        .split(LINE_BREAKS)
        .map(|line| line.trim_matches(is_blank))
        .filter(|line| !line.is_empty())
    {
        for (place, word) in line.split(is_blank).filter(|word| !word.is_empty()).enumerate() {
            if !joined.is_empty() && (place > 0 || !continues(above, line)) {
                joined.push(' ');
            }
            joined.push_str(word);
        }
        above = line;
    }
    joined
}

fn is_deliberate(above: &str, below: &str, width: usize, in_list: bool) -> bool {
    let opens_item = is_list_item(below) && (in_list || above.ends_with(':'));
    if is_heading(above) || opens_item || (is_field(above) && is_field(below)) {
        return true;
    }
    let next_word = below.split(|c| is_blank(c) || is_unspaced(c)).next().unwrap_or_default();
    let stops_short = 3 * (above.width() + 2 + next_word.width()) < 2 * width;
    (stops_short || width > WIDEST_WRAP) && !below.starts_with(char::is_lowercase)
}

/// Whether the line is `Key: value`. A key is a word, or a few that start with a capital.
pub(super) fn is_field(line: &str) -> bool {
    let Some((key, value)) = line.split_once([':', '：']) else { return false };
    let is_spaced = line[key.len()..].starts_with('：')
        || value.trim_start_matches(['*', '_']).starts_with(is_blank);
    let key = key.trim_matches(|c: char| !c.is_alphanumeric());
    let is_name = key.starts_with(char::is_uppercase)
        || (key.starts_with(char::is_alphabetic) && !key.contains(' '));
    is_spaced && is_name && key.width() <= WIDEST_KEY && !key.contains([',', '.', '，', '。'])
}

fn is_heading(line: &str) -> bool {
    line.starts_with('#') && line.trim_start_matches('#').starts_with(' ')
}

fn is_list_item(line: &str) -> bool {
    let Some((marker, _)) = line.split_once(is_blank) else { return false };
    let number = marker.strip_suffix(['.', ')']).is_some_and(|digits| digits.parse::<u8>().is_ok());
    number || matches!(marker, "-" | "*" | "+" | "•" | "–")
}

/// Whether wrapping put a break between these two lines where there was no space.
fn continues(above: &str, below: &str) -> bool {
    match (above.ends_with(is_unspaced), below.starts_with(is_unspaced)) {
        (true, true) => true,
        (false, false) => {
            above.strip_suffix(['-', '—']).is_some_and(|stem| stem.ends_with(char::is_alphanumeric))
        }
        _ => !above.contains(' ') && !below.contains(' '),
    }
}
