//! Places in slices and tensors, and the one rule for cutting work into batches.

use std::ops::Range;

use candle_core::{Result, Tensor};

/// Consecutive ranges with the given lengths, from zero.
pub fn tile(lengths: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let mut end = 0;
    let next = |length| {
        end += length;
        end - length..end
    };
    lengths.into_iter().map(next).collect()
}

/// The place of the first largest value.
pub fn argmax(values: &[f32]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

/// The given rows of `x`.
pub fn pick(x: &Tensor, rows: impl IntoIterator<Item = usize>) -> Result<Tensor> {
    let rows = Tensor::from_iter(rows.into_iter().map(|row| row as u32), x.device())?;
    x.contiguous()?.index_select(&rows, 0)
}

/// The items in order, as many to a batch as cost no more than `budget`. A dearer one is alone.
pub fn batches<T>(
    items: impl IntoIterator<Item = T>,
    budget: usize,
    cost: impl Fn(&T) -> usize,
) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.into_iter().peekable();
    std::iter::from_fn(move || {
        let mut batch = vec![items.next()?];
        let mut total = cost(&batch[0]);
        while let Some(item) = items.next_if(|item| total + cost(item) <= budget) {
            total += cost(&item);
            batch.push(item);
        }
        Some(batch)
    })
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    #[test]
    fn batches_keep_every_item_in_order_and_are_as_full_as_the_budget_allows() {
        let mut random = rand::rngs::ChaCha8Rng::seed_from_u64(0);
        for count in 0..200 {
            let costs: Vec<usize> = (0..count).map(|_| random.random_range(0..14)).collect();
            let batches: Vec<_> = super::batches(costs.clone(), 10, |cost| *cost).collect();
            let total = |batch: &[usize]| batch.iter().sum::<usize>();
            assert_eq!(batches.concat(), costs);
            assert!(batches.iter().all(|batch| batch.len() == 1 || total(batch) <= 10));
            assert!(batches.windows(2).all(|pair| total(&pair[0]) + pair[1][0] > 10));
        }
    }
}
