//! Scores for parsers, steering, composition and punctuation.

pub mod compose;
pub mod parser;
pub mod plot;
pub mod punctuation;
pub mod speed;
pub mod steering;
pub mod syntax;

/// A Markdown table whose columns line up, with the first on the left and the rest on the right.
pub fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .fold(header[column].len().max(3), usize::max)
    };
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    let rule = widths
        .iter()
        .enumerate()
        .map(|(column, width)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" });
    let top = [header.iter().map(ToString::to_string).collect(), rule.collect()];
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate();
        let cells = cells.map(|(column, (cell, &width))| {
            if column == 0 { format!("| {cell:<width$} ") } else { format!("| {cell:>width$} ") }
        });
        cells.collect::<String>() + "|\n"
    };
    top.iter().chain(rows).map(line).collect()
}

/// To one decimal place, or a dash.
pub fn figure(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |value| format!("{value:.1}"))
}
