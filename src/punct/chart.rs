//! A sum of products, recorded as it is worked out. One record then gives the total, each factor's
//! posterior count, and the largest term.

/// A value in the chart.
pub type Item = u32;
/// It stands for a value that no term reaches.
pub const ZERO: Item = 0;
pub const ONE: Item = 1;

pub struct Chart {
    values: Vec<f64>,
    /// A sum and the two factors of one of its terms. All of a sum's terms come before its first use.
    terms: Vec<[Item; 3]>,
}

impl Chart {
    pub fn new() -> Self {
        Self { values: vec![0.0, 1.0], terms: Vec::new() }
    }

    pub fn constant(&mut self, value: f64) -> Item {
        self.values.push(value);
        self.values.len() as Item - 1
    }

    pub fn value(&self, item: Item) -> f64 {
        self.values[item as usize]
    }

    /// `sum += left · right`, where a sum that is [`ZERO`] is first made.
    #[inline]
    pub fn add(&mut self, sum: &mut Item, left: Item, right: Item) {
        if left == ZERO || right == ZERO {
            return;
        }
        if *sum == ZERO {
            *sum = self.constant(0.0);
        }
        self.values[*sum as usize] += self.value(left) * self.value(right);
        self.terms.push([*sum, left, right]);
    }

    /// How often each item is a factor of a term of `total`, on average by the terms' weights.
    pub fn counts(&self, total: Item) -> Vec<f64> {
        let mut slopes = vec![0.0; self.values.len()];
        slopes[total as usize] = self.value(total).recip();
        for &[sum, left, right] in self.terms.iter().rev() {
            let slope = slopes[sum as usize];
            slopes[left as usize] += slope * self.value(right);
            slopes[right as usize] += slope * self.value(left);
        }
        slopes.iter().zip(&self.values).map(|(slope, value)| slope * value).collect()
    }

    /// Whether each item is a factor of the largest term of `total`.
    pub fn best(&self, total: Item) -> Vec<bool> {
        let mut factors = vec![[ZERO; 2]; self.values.len()];
        // Logarithms, since one term may be far smaller than the sum. A constant's is taken at its first use.
        let mut scores = vec![f64::NAN; self.values.len()];
        for &[sum, left, right] in &self.terms {
            let score = [left, right].map(|item| {
                let own = &mut scores[item as usize];
                *own = if own.is_nan() { self.value(item).ln() } else { *own };
                *own
            });
            let score = score[0] + score[1];
            let sum = sum as usize;
            if scores[sum].is_nan() || score > scores[sum] {
                (scores[sum], factors[sum]) = (score, [left, right]);
            }
        }
        let mut chosen = vec![false; self.values.len()];
        let mut waiting = vec![total];
        while let Some(item) = waiting.pop() {
            chosen[item as usize] = true;
            waiting.extend(factors[item as usize].into_iter().filter(|&factor| factor != ZERO));
        }
        chosen
    }
}
