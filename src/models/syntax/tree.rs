//! From the scores of arcs to a tree.

use crate::ops::argmax;

/// Each word's head, which for the root is itself. `scores` has a row of `count` log-probabilities
/// for each word. The surest words choose first, each the best head that closes no circle.
pub fn best(scores: &[f32], count: usize) -> Vec<usize> {
    let row = |word: usize| &scores[word * count..][..count];
    let root = argmax(&(0..count).map(|word| row(word)[word]).collect::<Vec<_>>());
    let mut words: Vec<(f32, usize)> =
        (0..count).map(|word| (row(word)[argmax(row(word))], word)).collect();
    words.sort_by(|a, b| b.0.total_cmp(&a.0));
    // Each word's head, and the top of the part of the tree that it is in so far.
    let (mut heads, mut tops): (Vec<usize>, Vec<usize>) = (0..count).map(|at| (at, at)).unzip();
    for (_, word) in words.into_iter().filter(|(_, word)| *word != root) {
        let outside = (0..count).filter(|&head| tops[head] != word);
        heads[word] =
            outside.max_by(|&a, &b| row(word)[a].total_cmp(&row(word)[b])).unwrap_or(root);
        let top = tops[heads[word]];
        tops.iter_mut().filter(|own| **own == word).for_each(|own| *own = top);
    }
    heads
}
