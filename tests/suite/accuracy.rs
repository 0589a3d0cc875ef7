//! Floors under the shipped parsers' scores, on a small fixed set.

use crate::support::{figures, fixture, rhetor};

/// The floors lie a few nodes under the measured scores, since rounding differs between CPUs.
fn assert_floors(parser: &str, floors: [f64; 4]) {
    let mut eval = rhetor(&[
        "eval",
        "parser",
        "--data=.",
        "--recipe=recipe.toml",
        "--trees-only",
        "--parser",
        parser,
    ]);
    let figures = figures(eval.current_dir(fixture("floor")));
    for (column, floor) in ["Segmentation", "Full", "Sense", "Signals"].into_iter().zip(floors) {
        assert!(figures[column] >= floor, "{column} is under {floor} in {figures:?}");
    }
}

#[test]
fn the_bundled_parser_keeps_its_scores() {
    assert_floors("bundled", [95.0, 70.0, 65.0, 80.0]);
}

#[test]
fn the_open_parser_keeps_its_scores() {
    assert_floors("open", [90.0, 55.0, 50.0, 75.0]);
}
