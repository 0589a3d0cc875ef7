//! Markdown as the prose that a reader sees, the outline that its blocks give, and the way back
//! from that prose to the source.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::layout::{LINE_BREAKS, is_blank, is_field, is_unspaced};
use super::{Break, Outline, Role, offset};

/// The prose keeps about this much of a block of code, which is enough to tell what it is.
const CODE_BYTES: usize = 120;
/// What opens the parts of HTML that are not shown, and what closes them.
const HTML_CLOSERS: [(&str, &str); 4] =
    [("<!--", "-->"), ("<style", "</style>"), ("<script", "</script>"), ("<", ">")];
const PARAGRAPH: &str = "\n\n";

#[derive(Default)]
pub struct Prose {
    /// Each block is a paragraph of one line, with no markup.
    pub text: String,
    pub outline: Outline,
    pieces: Vec<Piece>,
}

/// A word, or as much of one as no markup interrupts.
struct Piece {
    /// In the prose.
    bytes: Range<usize>,
    /// Its first byte in the source, if it is spelt alike there. Code never counts as such.
    source: Option<usize>,
    /// Where the markup that opens before it starts.
    opening: usize,
}

impl Prose {
    pub fn read(source: &str) -> Self {
        let body = source.trim_start_matches('\u{feff}');
        let options = Options::ENABLE_TABLES
            | Options::ENABLE_FOOTNOTES
            | Options::ENABLE_STRIKETHROUGH
            | Options::ENABLE_TASKLISTS
            | Options::ENABLE_HEADING_ATTRIBUTES
            | Options::ENABLE_GFM;
        // The parser would otherwise take the text between any two rules for front matter.
        let (front, rest) = body.split_at(front_matter(body).unwrap_or(0));
        let metadata = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
            | Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS;
        let mut reader = Reader { source, ..Reader::default() };
        for (part, options) in [(front, metadata), (rest, options)] {
            let start = offset(source, part);
            for (event, bytes) in Parser::new_ext(part, options).into_offset_iter() {
                reader.take(event, start + bytes.start..start + bytes.end);
            }
        }
        reader.prose
    }

    fn piece(&self, byte: usize) -> &Piece {
        &self.pieces[self.pieces.partition_point(|piece| piece.bytes.start <= byte) - 1]
    }

    /// Where an EDU that starts at this byte of the prose starts in the source.
    pub fn opening(&self, byte: usize) -> usize {
        let byte = self.outline.run_around(byte).map_or(byte, |run| run.start);
        match self.piece(byte) {
            Piece { bytes, source: Some(source), .. } if byte > bytes.start => {
                source + byte - bytes.start
            }
            Piece { opening, .. } => *opening,
        }
    }

    /// The source of some words of the prose; `None` for code, and for what parts a table's cells.
    pub fn source(&self, words: &Range<usize>) -> Option<Range<usize>> {
        let at = |byte: usize| {
            let Piece { bytes, source, .. } = self.piece(byte);
            source.filter(|_| bytes.contains(&byte)).map(|source| source + byte - bytes.start)
        };
        Some(at(words.start)?..at(words.end - 1)? + 1)
    }
}

/// The length of the lines that a fence at the very start encloses, with both fences.
fn front_matter(body: &str) -> Option<usize> {
    let mut lines = body.split_inclusive('\n');
    let fence = lines.next().map(str::trim_end).filter(|fence| matches!(*fence, "---" | "+++"))?;
    lines.next().filter(|line| !line.trim().is_empty())?;
    lines.find(|line| line.trim_end() == fence).map(|line| offset(body, line) + line.len())
}

/// A block that is open, or a part of a section or table, which has no tag of its own.
#[derive(Clone, Copy)]
enum Frame {
    Tagged(Role),
    Section(HeadingLevel),
    Body(Role),
}

#[derive(Default)]
struct Reader<'a> {
    source: &'a str,
    prose: Prose,
    frames: Vec<Frame>,
    /// Since the last word: the fewest frames that were open, if a block has opened or closed;
    /// the widest gap; the start of the first markup that is still open; and whether a section has ended.
    depth: Option<usize>,
    gap: &'static str,
    opening: Option<usize>,
    has_left_section: bool,
    /// The end of the last word in the source.
    reached: usize,
    /// Inside a block that is one EDU: the number of pieces before it, and whether it is code.
    whole: Option<(usize, bool)>,
    /// What closes the unseen HTML in progress.
    html_closer: Option<&'static str>,
}

impl Reader<'_> {
    fn take(&mut self, event: Event, bytes: Range<usize>) {
        match event {
            Event::Start(tag) => {
                self.opening.get_or_insert(bytes.start);
                self.open(&tag);
            }
            Event::End(tag) => {
                self.opening.take_if(|opening| *opening >= bytes.start);
                self.close(tag);
            }
            Event::Text(text) => {
                let is_verbatim = self.source.get(bytes.clone()) == Some(&text);
                self.push(&text, bytes, is_verbatim && !matches!(self.whole, Some((_, true))));
            }
            Event::Code(code) => self.push(&code, bytes, false),
            Event::Html(html) => {
                let visible = self.without_tags(&html);
                self.push(&visible, bytes, false);
            }
            Event::InlineHtml(tag) if tag.to_ascii_lowercase().starts_with("<br") => {
                self.widen(" ")
            }
            Event::InlineHtml(tag) if !tag.starts_with("</") => {
                _ = self.opening.get_or_insert(bytes.start)
            }
            Event::SoftBreak => self.widen(self.soft_gap(bytes)),
            Event::HardBreak | Event::Rule => self.widen(PARAGRAPH),
            _ => {}
        }
    }

    fn open(&mut self, tag: &Tag) {
        if !is_block(tag.to_end()) {
            return;
        }
        self.depth.get_or_insert(self.frames.len());
        if let Tag::Heading { level, .. } = tag {
            while matches!(self.frames[..], [.., Frame::Section(open), Frame::Body(_)] if open >= *level)
            {
                self.leave(2);
                self.has_left_section = true;
            }
            self.frames.push(Frame::Section(*level));
        }
        self.frames.push(Frame::Tagged(match tag {
            Tag::List(_) => Role::Items,
            Tag::Table(_) => Role::Heading,
            _ => Role::Free,
        }));
        let pieces = self.prose.pieces.len();
        self.whole = match tag {
            Tag::CodeBlock(_) | Tag::MetadataBlock(_) => Some((pieces, true)),
            Tag::TableHead | Tag::TableRow | Tag::HtmlBlock => Some((pieces, false)),
            _ => None,
        };
    }

    fn close(&mut self, tag: TagEnd) {
        if tag == TagEnd::TableCell {
            self.widen(" | ");
        }
        if !is_block(tag) {
            return;
        }
        if let Some((first, _)) = self.whole.take() {
            self.keep_whole(first);
        }
        self.html_closer = None;
        let untagged =
            self.frames.iter().rev().take_while(|frame| !matches!(frame, Frame::Tagged(_)));
        self.leave(untagged.count() + 1);
        match tag {
            TagEnd::Heading(_) => self.frames.push(Frame::Body(Role::Free)),
            TagEnd::TableHead => self.frames.push(Frame::Body(Role::Items)),
            _ => {}
        }
    }

    fn leave(&mut self, frames: usize) {
        let open = self.frames.len().saturating_sub(frames);
        self.frames.truncate(open);
        self.depth = Some(self.depth.map_or(open, |depth| depth.min(open)));
    }

    fn widen(&mut self, gap: &'static str) {
        if gap.len() > self.gap.len() {
            self.gap = gap;
        }
    }

    fn soft_gap(&self, bytes: Range<usize>) -> &'static str {
        let above = self.source[..bytes.start].rsplit(LINE_BREAKS).next().unwrap_or_default();
        let below = self.source[bytes.end..].split(LINE_BREAKS).next().unwrap_or_default();
        if is_field(above) && is_field(below) {
            PARAGRAPH
        } else if above.ends_with(is_unspaced) && below.trim_start().starts_with(is_unspaced) {
            ""
        } else {
            " "
        }
    }

    /// Adds the words of `text`, which stands for these `bytes` of the source.
    fn push(&mut self, text: &str, bytes: Range<usize>, is_verbatim: bool) {
        let first = self.prose.pieces.len();
        for (place, word) in text.split(is_blank).enumerate() {
            if place > 0 {
                self.widen(" ");
            }
            if !word.is_empty() && !self.has_enough_code() {
                let source = is_verbatim.then(|| bytes.start + offset(text, word));
                self.push_word(
                    word,
                    source,
                    source.map_or(bytes.clone(), |at| at..at + word.len()),
                );
            }
        }
        if !is_verbatim && self.whole.is_none() {
            self.keep_whole(first);
        }
    }

    fn push_word(&mut self, word: &str, source: Option<usize>, bytes: Range<usize>) {
        let Prose { text, outline, pieces } = &mut self.prose;
        let gap = std::mem::take(&mut self.gap);
        let has_left_section = std::mem::take(&mut self.has_left_section);
        match self.depth.take() {
            _ if text.is_empty() => {}
            None => text.push_str(gap),
            Some(depth) => {
                let role = match self.frames[..depth].last() {
                    _ if has_left_section => Role::Sections,
                    Some(Frame::Tagged(role) | Frame::Body(role)) => *role,
                    Some(Frame::Section(_)) => Role::Heading,
                    None => Role::Free,
                };
                // A colon binds a block to the next more closely than to their other neighbours.
                let depth =
                    2 * depth + usize::from(role == Role::Free && text.ends_with([':', '：']));
                text.push_str(PARAGRAPH);
                outline.breaks.push(Break { byte: text.len(), depth, role });
            }
        }
        // What stands before it on its line, such as a quotation's `>`, goes with it.
        let opening = self.opening.take().unwrap_or(bytes.start).max(self.reached);
        let escape = usize::from(self.source[self.reached..opening].ends_with('\\'));
        let line =
            self.source[self.reached..opening].rfind(LINE_BREAKS).map(|at| self.reached + at);
        pieces.push(Piece {
            bytes: text.len()..text.len() + word.len(),
            source,
            opening: line.unwrap_or(opening - escape),
        });
        text.push_str(word);
        self.reached = self.reached.max(bytes.end);
    }

    fn has_enough_code(&self) -> bool {
        let Some((first, true)) = self.whole else { return false };
        self.prose
            .pieces
            .get(first)
            .is_some_and(|piece| self.prose.text.len() > piece.bytes.start + CODE_BYTES)
    }

    /// Lets no EDU start inside the pieces from `first` on.
    fn keep_whole(&mut self, first: usize) {
        let Prose { text, outline, pieces } = &mut self.prose;
        outline.whole.extend(pieces.get(first).map(|piece| piece.bytes.start..text.len()));
    }

    /// What a browser would show, with a space for each tag and entity.
    fn without_tags(&mut self, mut html: &str) -> String {
        let mut visible = String::new();
        loop {
            if let Some(closer) = self.html_closer {
                let Some((_, rest)) = html.split_once(closer) else { return visible };
                (html, self.html_closer) = (rest, None);
            }
            let Some(at) = html.find(['<', '&']) else { return visible + html };
            let (text, markup) = html.split_at(at);
            visible.extend([text, " "]);
            html = &markup[1..];
            let is_entity = || {
                html.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '#')
                    .starts_with(';')
            };
            let closer = HTML_CLOSERS.iter().find(|(opener, _)| markup.starts_with(opener));
            self.html_closer =
                closer.map(|(_, closer)| *closer).or_else(|| is_entity().then_some(";"));
        }
    }
}

fn is_block(tag: TagEnd) -> bool {
    use TagEnd::{Emphasis, Image, Link, Strikethrough, Strong, TableCell};
    !matches!(tag, Emphasis | Strong | Strikethrough | Link | Image | TableCell)
}
