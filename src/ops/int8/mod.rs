//! The int8 matrix product: both operands rounded to bytes with a scale per row, summed exactly.

mod portable;
mod quantize;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch, f32x16, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::{LANES, load};
use super::matrix::{Matrix, Output, for_each, map_rows};
use quantize::{Operand, PEAK, Quantized};

/// Outputs in one panel of weights.
const PANEL: usize = 64;
/// Rows that one pass over a panel serves.
const TILE: usize = 6;
const CACHE_LINE: usize = 64;
/// Bytes of activations in one task, which stay in the second-level cache beside a panel.
const BLOCK_BYTES: usize = 384 * 1024;

/// Four successive inputs of a row, or their weights for one output.
type Quad = [i8; 4];

/// One quad of weights for each output of a panel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Step([Quad; PANEL]);

impl Default for Step {
    fn default() -> Self {
        Self::zeroed()
    }
}

pub struct Weights {
    steps: Vec<Step>,
    scales: Vec<f32>,
    /// Each output's sum of weights, to undo the offset of unsigned activations.
    totals: Vec<i32>,
    inputs: usize,
    outputs: usize,
}

impl Weights {
    /// `weight` is `outputs × inputs`.
    pub fn pack(level: Level, weight: Matrix<'_>) -> Self {
        let outputs = weight.rows();
        let inputs = weight.cols();
        let rounded = Quantized::new(level, weight, Operand::Weights);
        let panels = outputs.div_ceil(PANEL);
        let steps = map_rows(panels, rounded.quads(), |index, panel: &mut [Step]| {
            for (col, output) in (index * PANEL..outputs).take(PANEL).enumerate() {
                for (step, quad) in panel.iter_mut().zip(rounded.row(output)) {
                    step.0[col] = *quad;
                }
            }
        });
        let total = |output| rounded.row(output).as_flattened().iter().map(|&w| i32::from(w)).sum();
        let mut totals: Vec<i32> = (0..outputs).map(total).collect();
        totals.resize(panels * PANEL, 0);
        let scales = (0..outputs).map(|output| rounded.scale(output)).collect();
        Self { steps, scales, totals, inputs, outputs }
    }

    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// `x · weightᵀ + bias`.
    pub fn product(&self, level: Level, x: Matrix<'_>, bias: Option<&[f32]>) -> Vec<f32> {
        assert_eq!(x.cols(), self.inputs);
        let rounded = Quantized::new(level, x, Operand::Activations);
        let rows = x.rows();
        let panels = self.outputs.div_ceil(PANEL);
        let blocks = (rows * self.inputs).div_ceil(BLOCK_BYTES).max(1);
        let block = rows.div_ceil(blocks).next_multiple_of(TILE).max(TILE);
        let fill = |out| {
            let job = Job { weights: self, x: &rounded, bias, out };
            for_each(rows.div_ceil(block) * panels, rows.clamp(4, block) * self.inputs, |task| {
                let first = task / panels * block;
                let own = first..rows.min(first + block);
                dispatch!(level, simd => multiply_panel(simd, &job, own, task % panels));
            });
        };
        // SAFETY: the tasks cover every row and panel, each once.
        unsafe { Output::collect(rows, self.outputs, fill) }
    }
}

struct Job<'a> {
    weights: &'a Weights,
    x: &'a Quantized,
    bias: Option<&'a [f32]>,
    out: Output,
}

fn multiply_panel<S: Simd>(simd: S, job: &Job<'_>, rows: Range<usize>, panel: usize) {
    let quads = job.x.quads();
    // While this panel is in cache, its tiles fetch the next, an equal share each.
    let next = job.weights.steps.as_ptr().wrapping_add((panel + 1) * quads).cast::<i8>();
    let tiles = rows.len().div_ceil(TILE);
    let sharers = tiles.min(size_of::<Step>() / CACHE_LINE);
    let lines = (size_of::<Step>() / CACHE_LINE).div_ceil(sharers);
    for index in 0..tiles {
        let ahead = (
            next.wrapping_add(index.min(sharers - 1) * quads * size_of::<Step>() / sharers),
            lines,
        );
        // Tiles are of even height, since a low one waits on its loads.
        let [first, end] = [index, index + 1].map(|index| rows.start + index * rows.len() / tiles);
        match end - first {
            1 => multiply_tile::<S, 1>(simd, job, first, panel, ahead),
            2 => multiply_tile::<S, 2>(simd, job, first, panel, ahead),
            3 => multiply_tile::<S, 3>(simd, job, first, panel, ahead),
            4 => multiply_tile::<S, 4>(simd, job, first, panel, ahead),
            5 => multiply_tile::<S, 5>(simd, job, first, panel, ahead),
            _ => multiply_tile::<S, TILE>(simd, job, first, panel, ahead),
        }
    }
}

#[simd]
fn multiply_tile<S: Simd, const ROWS: usize>(
    simd: S,
    job: &Job<'_>,
    first: usize,
    panel: usize,
    #[allow(unused_variables, reason = "only the x86 kernels prefetch")] ahead: (*const i8, usize),
) {
    let Job { weights, x, bias, out } = job;
    let steps = &weights.steps[panel * x.quads()..][..x.quads()];
    let rows: [&[Quad]; ROWS] = std::array::from_fn(|row| x.row(first + row));
    let sums = match simd.level() {
        // SAFETY: a `Level` is proof that the CPU has its instructions.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => unsafe { x86::sums_vnni(rows, steps, ahead) },
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => unsafe {
            x86::sums_avx2(
                rows,
                std::array::from_fn(|row| x.corrections(first + row)),
                steps,
                ahead,
            )
        },
        _ => portable::sums(simd, rows, steps),
    };
    let offset = if Operand::Activations.is_unsigned(simd.level()) { i32::from(PEAK) } else { 0 };
    for (at, col) in (panel * PANEL..weights.outputs).step_by(LANES).take(PANEL / LANES).enumerate()
    {
        let excess = i32x16::from_slice(simd, &weights.totals[col..][..LANES]) * offset;
        let scales = load(simd, &weights.scales[col..], 0.0);
        let bias = match bias {
            Some(bias) => load(simd, &bias[col..], 0.0),
            None => f32x16::splat(simd, 0.0),
        };
        for (row, sums) in (first..).zip(&sums) {
            let sum = i32x16::from_slice(simd, &sums[at * LANES..][..LANES]) - excess;
            let value = sum.to_float::<f32x16<S>>().mul_add(scales * x.scale(row), bias);
            // SAFETY: this task alone has these rows of this panel.
            unsafe { out.write(row, col, value.to_array()) };
        }
    }
}
