//! The recurrent half of a GRU, with PyTorch's gate order: reset, update, new.

use std::ops::Range;

use candle_core::{Result, Tensor};
use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::bridge::{differentiable, tensor, with_rows};
use super::float::{self, Panels, Start};
use super::lanes::{LANES, load, sigmoid, store};
use super::matrix::{Matrix, map_rows};
use super::{Backend, Linear, cuda};

/// For each time step, the rows that it visits. Longer sequences come first, so each step's
/// sequences are a prefix of the step before's.
struct Schedule {
    order: Vec<u32>,
    steps: Vec<Vec<u32>>,
}

impl Schedule {
    fn new(sequences: &[Range<usize>], reverse: bool) -> Self {
        let mut order: Vec<u32> = (0..sequences.len() as u32).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(sequences[index as usize].len()));
        let mut steps =
            vec![Vec::new(); order.first().map_or(0, |&first| sequences[first as usize].len())];
        for rows in order.iter().map(|&index| &sequences[index as usize]) {
            for (time, step) in steps[..rows.len()].iter_mut().enumerate() {
                step.push(if reverse { rows.end - 1 - time } else { rows.start + time } as u32);
            }
        }
        Self { order, steps }
    }
}

impl Backend {
    /// Runs each of `sequences`, which tile the rows of `gates`, from its row of `initial`.
    /// `gates` is the input's projection and `recurrent` the state's. Returns every row's state.
    pub fn gru(
        &self,
        gates: &Tensor,
        recurrent: &Linear,
        initial: &Tensor,
        sequences: &[Range<usize>],
        reverse: bool,
    ) -> Result<Tensor> {
        let Schedule { order, steps } = Schedule::new(sequences, reverse);
        let mut state =
            initial.contiguous()?.index_select(&Tensor::new(order, self.device())?, 0)?;
        if let (Some(level), Some((weight, Some(bias)))) = (self.level, recurrent.trained()) {
            return unrolled(level, gates, weight, bias, &state, steps);
        }
        let visited = steps.concat();
        let mut places = vec![0u32; visited.len()];
        for (place, &row) in visited.iter().enumerate() {
            places[row as usize] = place as u32;
        }
        let gates = gates.index_select(&Tensor::new(visited, self.device())?, 0)?;
        let mut states = Vec::with_capacity(steps.len());
        let mut done = 0;
        for count in steps.iter().map(Vec::len) {
            state = self.gru_step(
                &gates.narrow(0, done, count)?,
                recurrent,
                &state.narrow(0, 0, count)?,
            )?;
            states.push(state.clone());
            done += count;
        }
        Tensor::cat(&states, 0)?.index_select(&Tensor::new(places, self.device())?, 0)
    }

    /// One step, for a row of `gates` and `state` per sequence.
    pub fn gru_step(&self, gates: &Tensor, recurrent: &Linear, state: &Tensor) -> Result<Tensor> {
        let (rows, width) = state.dims2()?;
        let carried = recurrent.forward(state)?;
        if self.fuses_on_gpu(&[gates, &carried]) {
            return cuda::map(
                "gru_cell",
                (rows, width),
                state.dtype(),
                &[gates, &carried, state],
                &[],
            );
        }
        if let Some(level) = self.level.filter(|_| !gates.track_op() && !carried.track_op()) {
            let values = with_rows([gates, &carried, state], |[gates, carried, state]| {
                map_rows(rows, width, |row, out| {
                    dispatch!(level, simd => cell(simd, gates.row(row), carried.row(row), state.row(row), out));
                })
            })?;
            return tensor(values, width);
        }
        let opened = candle_nn::ops::sigmoid(
            &(gates.narrow(1, 0, 2 * width)? + carried.narrow(1, 0, 2 * width)?)?,
        )?;
        let reset = opened.narrow(1, 0, width)?;
        let update = opened.narrow(1, width, width)?;
        let new = (gates.narrow(1, 2 * width, width)?
            + (reset * carried.narrow(1, 2 * width, width)?)?)?
        .tanh()?;
        ((state - &new)? * update)? + new
    }
}

/// All steps as one node in the graph, so that the weight's gradient is one product and not one
/// per step.
fn unrolled(
    level: Level,
    gates: &Tensor,
    weight: &Tensor,
    bias: &Tensor,
    initial: &Tensor,
    steps: Vec<Vec<u32>>,
) -> Result<Tensor> {
    let rows = gates.dim(0)?;
    let (count, width) = initial.dims2()?;
    let at = move |row: usize, parts: usize| row * parts * width..(row + 1) * parts * width;
    let mut before = vec![0.0; rows * width];
    let mut after = vec![0.0; rows * width];
    let mut carried = vec![0.0; rows * 3 * width];
    let mut state = initial.flatten_all()?.to_vec1::<f32>()?;
    with_rows([gates, weight, bias], |[gates, weight, bias]| {
        let panels = Panels::pack(weight.transposed());
        for step in &steps {
            let active = Matrix::new(&state[..step.len() * width], width);
            let projected = panels.product(level, active, Start::Bias(bias.row(0)));
            for (index, row) in step.iter().map(|&row| row as usize).enumerate() {
                let state = &mut state[at(index, 1)];
                let projected = &projected[at(index, 3)];
                before[at(row, 1)].copy_from_slice(state);
                carried[at(row, 3)].copy_from_slice(projected);
                dispatch!(level, simd => cell(simd, gates.row(row), projected, &before[at(row, 1)], state));
                after[at(row, 1)].copy_from_slice(state);
            }
        }
    })?;
    // A node has at most three inputs, so the two small ones travel as one.
    let small = Tensor::cat(&[initial, &bias.reshape((3, width))?], 0)?;
    let saved = [gates.detach(), weight.detach()];
    differentiable([gates, weight, &small], after, width, move |dy| {
        with_rows([&saved[0], &saved[1], dy], |[gates, weight, dy]| {
            let panels = Panels::pack(weight);
            let mut d_gates = vec![0.0; carried.len()];
            let mut d_carried = vec![0.0; carried.len()];
            let mut d_state = vec![0.0; count * width];
            for step in steps.iter().rev() {
                let mut d_step = Vec::with_capacity(step.len() * 3 * width);
                for (index, row) in step.iter().map(|&row| row as usize).enumerate() {
                    let inputs =
                        [gates.row(row), &carried[at(row, 3)], &before[at(row, 1)], dy.row(row)];
                    let outputs = [
                        &mut d_gates[at(row, 3)],
                        &mut d_carried[at(row, 3)],
                        &mut d_state[at(index, 1)],
                    ];
                    dispatch!(level, simd => cell_gradient(simd, inputs, outputs));
                    d_step.extend_from_slice(&d_carried[at(row, 3)]);
                }
                panels.add_product(
                    level,
                    Matrix::new(&d_step, 3 * width),
                    &mut d_state[..step.len() * width],
                );
            }
            let d_carried = Matrix::new(&d_carried, 3 * width);
            let d_weight =
                float::product(level, d_carried.transposed(), Matrix::new(&before, width));
            d_state.extend(float::product(level, Matrix::new(&vec![1.0; rows], rows), d_carried));
            Ok([tensor(d_gates, 3 * width)?, tensor(d_weight, width)?, tensor(d_state, width)?])
        })?
    })
}

/// The reset gate, update gate, new state and the state's share of it, from column `at`.
#[inline(always)]
fn open<S: Simd>(simd: S, gates: &[f32], carried: &[f32], at: usize) -> [f32x16<S>; 4] {
    let width = gates.len() / 3;
    let [reset, update, new] = [at, width + at, 2 * width + at];
    let reset = sigmoid(load(simd, &gates[reset..], 0.0) + load(simd, &carried[reset..], 0.0));
    let update = sigmoid(load(simd, &gates[update..], 0.0) + load(simd, &carried[update..], 0.0));
    let share = load(simd, &carried[new..], 0.0);
    let new = sigmoid(reset.mul_add(share, load(simd, &gates[new..], 0.0)) * 2.0) * 2.0 - 1.0;
    [reset, update, new, share]
}

#[simd]
fn cell<S: Simd>(simd: S, gates: &[f32], carried: &[f32], state: &[f32], out: &mut [f32]) {
    for at in (0..state.len()).step_by(LANES) {
        let [_, update, new, _] = open(simd, gates, carried, at);
        store((load(simd, &state[at..], 0.0) - new).mul_add(update, new), &mut out[at..]);
    }
}

/// `d_state` comes in as the later steps' gradient, and leaves as the earlier state's direct one.
#[simd]
fn cell_gradient<S: Simd>(simd: S, inputs: [&[f32]; 4], outputs: [&mut [f32]; 3]) {
    let [gates, carried, state, dy] = inputs;
    let [d_gates, d_carried, d_state] = outputs;
    let width = state.len();
    let one = f32x16::splat(simd, 1.0);
    for at in (0..width).step_by(LANES) {
        let [reset, update, new, share] = open(simd, gates, carried, at);
        let total = load(simd, &d_state[at..], 0.0) + load(simd, &dy[at..], 0.0);
        let d_new = total * (one - update) * (one - new * new);
        let d_update = total * (load(simd, &state[at..], 0.0) - new) * update * (one - update);
        let d_reset = d_new * share * reset * (one - reset);
        let parts = [(d_reset, d_reset), (d_update, d_update), (d_new, d_new * reset)];
        for (part, (d_gate, d_carry)) in parts.into_iter().enumerate() {
            let own = part * width + at..(part + 1) * width;
            store(d_gate, &mut d_gates[own.clone()]);
            store(d_carry, &mut d_carried[own]);
        }
        store(total * update, &mut d_state[at..]);
    }
}
