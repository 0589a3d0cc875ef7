//! The largest values of each row. On a GPU, only they are copied back.

use std::cmp::Ordering;

use candle_core::{D, DType, Result, Tensor, bail};
use rayon::prelude::*;

use super::Backend;
use super::bridge::with_values;

/// Columns and their values, largest first.
pub type Top = Vec<(u32, f32)>;

/// candle sorts a row in a GPU block's shared memory, which holds this many columns with ease.
const WIDEST_SORT: usize = 4096;
/// Columns that share one maximum in the CPU's first pass.
const CHUNK: usize = 64;

impl Backend {
    /// Up to `counts[row]` of each row of log-probabilities. Impossible columns are left out.
    pub fn top(&self, x: &Tensor, counts: &[usize]) -> Result<Vec<Top>> {
        let mut tops = vec![Top::new(); counts.len()];
        let width = x.dim(1)?;
        let (few, many): (Vec<usize>, Vec<usize>) = (0..counts.len())
            .partition(|&row| self.level.is_none() && counts[row] <= WIDEST_SORT / 2);
        let pick = |rows: &[usize]| match rows.len() == counts.len() {
            true => Ok(x.clone()),
            false => super::pick(x, rows.iter().copied()),
        };
        if let Some(count) = few.iter().map(|&row| counts[row].min(width)).max() {
            let (columns, values) = narrowed(&pick(&few)?, count)?;
            let both = Tensor::stack(&[columns, values], 0)?.to_vec3::<f32>()?;
            for (at, row) in few.into_iter().enumerate() {
                let own = both[0][at].iter().zip(&both[1][at]);
                tops[row] = own.map(|(&column, &value)| (column as u32, value)).collect();
                tops[row].sort_unstable_by(order);
                tops[row].truncate(counts[row]);
            }
        }
        if !many.is_empty() {
            let selected: Vec<Top> = with_values(&pick(&many)?, |values| {
                values
                    .par_chunks(width)
                    .zip(&many)
                    .map(|(own, &row)| select(own, counts[row]))
                    .collect()
            })?;
            many.into_iter().zip(selected).for_each(|(row, top)| tops[row] = top);
        }
        // One value that is not a number spoils the total, and so all the others.
        tops.iter_mut().for_each(|top| top.retain(|(_, value)| value.is_finite()));
        if tops.iter().any(Vec::is_empty) {
            bail!("the language model's scores are not finite");
        }
        Ok(tops)
    }
}

/// The `count` largest lie in the `count` groups with the largest maxima, so a row too wide to sort
/// is cut down to those until it is not. The columns are `f32`, which is exact up to 2²⁴.
fn narrowed(x: &Tensor, count: usize) -> Result<(Tensor, Tensor)> {
    let (rows, mut width) = x.dims2()?;
    let columns = Tensor::arange(0, width as u32, x.device())?.to_dtype(DType::F32)?;
    let mut columns = columns.broadcast_as((rows, width))?.contiguous()?;
    let mut values = x.contiguous()?;
    loop {
        let size = width.div_ceil(WIDEST_SORT);
        let groups = width.div_ceil(size);
        let grouped = |x: Tensor| {
            if groups * size == width {
                return x.reshape((rows, groups, size));
            }
            let padding =
                Tensor::full(f32::NEG_INFINITY, (rows, groups * size - width), x.device())?;
            Tensor::cat(&[x, padding], 1)?.reshape((rows, groups, size))
        };
        (columns, values) = (grouped(columns)?, grouped(values)?);
        let best = values.max(D::Minus1)?.arg_sort_last_dim(false)?.narrow(1, 0, count)?;
        let best = best.unsqueeze(2)?.broadcast_as((rows, count, size))?.contiguous()?;
        width = count * size;
        let kept = |x: &Tensor| x.gather(&best, 1)?.reshape((rows, width));
        (columns, values) = (kept(&columns)?, kept(&values)?);
        if size == 1 {
            return Ok((columns, values));
        }
    }
}

/// Ties go to the lower column, whatever order a sort left them in.
fn order(a: &(u32, f32), b: &(u32, f32)) -> Ordering {
    b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
}

fn select(row: &[f32], count: usize) -> Top {
    // The compiler vectorises a comparison, but not `f32::max`.
    let peak = |chunk: &[f32]| {
        let mut lanes = [f32::NEG_INFINITY; 8];
        for part in chunk.chunks(lanes.len()) {
            lanes
                .iter_mut()
                .zip(part)
                .for_each(|(lane, &own)| *lane = if own > *lane { own } else { *lane });
        }
        lanes.into_iter().fold(f32::NEG_INFINITY, f32::max)
    };
    let peaks: Vec<f32> = row.chunks(CHUNK).map(peak).collect();
    let floor = match count < peaks.len() {
        true => *peaks.clone().select_nth_unstable_by(count, |a, b| b.total_cmp(a)).1,
        false => f32::NEG_INFINITY,
    };
    let hopeful = row.chunks(CHUNK).enumerate().filter(|(chunk, _)| peaks[*chunk] >= floor);
    let columns =
        hopeful.flat_map(|(chunk, values)| ((chunk * CHUNK) as u32..).zip(values.iter().copied()));
    let mut top: Top = columns.filter(|(_, value)| *value >= floor).collect();
    if count < top.len() {
        top.select_nth_unstable_by(count, order);
        top.truncate(count);
    }
    top.sort_unstable_by(order);
    top
}
