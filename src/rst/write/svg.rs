//! The usual RST diagram: a bar over each span, an arrow from each satellite to its nucleus, and
//! lines that fan out to the nuclei of a multinuclear relation.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{Unit, escape, one_line, units};
use crate::rst::{Nuclearity, Tree};

const COLUMN: f32 = 150.0;
const GUTTER: f32 = 7.0;
const LEVEL: f32 = 64.0;
const MARGIN: f32 = 24.0;
const LINE: f32 = 15.0;
/// Narrow characters in a line of an EDU's text.
const LINE_WIDTH: usize = 19;

const STYLE: &str = "text{font:12px sans-serif;text-anchor:middle;fill:#1a1a1a}\
    .span{fill:#2e6b34;font-size:11px}.relation{fill:#b3261e}\
    .span,.relation{paint-order:stroke;stroke:#fff;stroke-width:4px;stroke-linejoin:round}\
    path{fill:none;stroke:#555}.bar{stroke:#1a1a1a;stroke-width:2}marker path{fill:#555;stroke:none}";

pub fn write(tree: &Tree) -> String {
    let units = units(tree);
    let anchors = anchors(&units);
    let mut paths = String::new();
    let mut texts = String::new();
    let mut height = 0.0_f32;
    let mut text = |class: &str, x: f32, y: f32, content: &str| {
        texts += &format!("<text{class} x=\"{x}\" y=\"{y}\">{}</text>\n", escape(content));
        height = height.max(y + MARGIN);
    };
    for (unit, &x) in units.iter().zip(&anchors) {
        let y = MARGIN + unit.depth as f32 * LEVEL;
        let left = MARGIN + unit.span.start as f32 * COLUMN + GUTTER;
        let right = MARGIN + unit.span.end as f32 * COLUMN - GUTTER;
        paths += &format!("<path class=\"bar\" d=\"M{left} {y}H{right}\"/>\n");
        let (Some(node), Some((head, other))) = (unit.node, unit.head_and_other()) else {
            text(" class=\"span\"", x, y + LINE, &unit.span.end.to_string());
            for (index, line) in wrap(&one_line(tree.edu(unit.span.start))).iter().enumerate() {
                text("", x, y + (index + 2) as f32 * LINE, line);
            }
            continue;
        };
        text(" class=\"span\"", x, y + LINE, &format!("{}–{}", unit.span.start + 1, unit.span.end));
        let top = y + LINE + 4.0;
        let below = y + LEVEL;
        let head = anchors[head];
        let other = anchors[other];
        let label_y = if node.label.nuclearity == Nuclearity::NN {
            paths += &format!("<path d=\"M{head} {below}L{x} {top}L{other} {below}\"/>\n");
            below - 8.0
        } else {
            // The arrow lands beside the nucleus's own line.
            let tip = head + 8.0_f32.copysign(other - head);
            let crest = below - 30.0;
            let bend = 30.0_f32.copysign(other - head);
            paths += &format!("<path d=\"M{x} {top}V{below}\"/>\n");
            paths += &format!(
                "<path marker-end=\"url(#tip)\" d=\"M{other} {below}C{} {crest} {} {crest} {tip} {}\"/>\n",
                other - bend,
                tip + bend,
                below - 2.0
            );
            crest + 2.0
        };
        text(" class=\"relation\"", (head + other) / 2.0, label_y, &node.label.class);
    }
    let width = 2.0 * MARGIN + tree.edus.len() as f32 * COLUMN;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n\
         <style>{STYLE}</style>\n\
         <marker id=\"tip\" markerWidth=\"9\" markerHeight=\"8\" refX=\"8\" refY=\"4\" orient=\"auto\"><path d=\"M0 0L9 4L0 8z\"/></marker>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{paths}{texts}</svg>\n"
    )
}

/// Where lines meet each unit's bar: over its nucleus, or between its two.
fn anchors(units: &[Unit<'_>]) -> Vec<f32> {
    let mut anchors = vec![0.0; units.len()];
    for (index, unit) in units.iter().enumerate().rev() {
        anchors[index] = match (unit.node, unit.head_and_other()) {
            (Some(node), Some((head, other))) if node.label.nuclearity == Nuclearity::NN => {
                f32::midpoint(anchors[head], anchors[other]).round()
            }
            (_, Some((head, _))) => anchors[head],
            _ => MARGIN + (unit.span.start as f32 + 0.5) * COLUMN,
        };
    }
    anchors
}

/// Breaks between words, and inside one only if it is longer than a line.
fn wrap(text: &str) -> Vec<String> {
    let pieces = text.split_inclusive(' ').flat_map(|word| {
        if word.trim_end().width() > LINE_WIDTH {
            word.graphemes(true).collect()
        } else {
            vec![word]
        }
    });
    let mut lines = Vec::<String>::new();
    let mut width = 0;
    for piece in pieces {
        match lines.last_mut() {
            Some(line) if width + piece.trim_end().width() <= LINE_WIDTH => line.push_str(piece),
            _ => {
                lines.push(piece.to_owned());
                width = 0;
            }
        }
        width += piece.width();
    }
    lines.iter().map(|line| line.trim().to_owned()).collect()
}
