//! One direction of one layer of a GRU, named as PyTorch names it.

use std::ops::Range;

use candle_core::{Result, Tensor};
use candle_nn::{Init, VarBuilder};

use crate::models::layers::uniform;

use crate::ops::{Backend, Linear, tile};

pub struct Gru {
    input: Linear,
    recurrent: Linear,
    width: usize,
}

impl Gru {
    pub fn load(
        backend: &Backend,
        weights: &VarBuilder,
        suffix: &str,
        inputs: usize,
        width: usize,
    ) -> Result<Self> {
        let part = |name: &str, inputs: usize| {
            let weight = weights.get_with_hints(
                (3 * width, inputs),
                &format!("weight_{name}_{suffix}"),
                uniform(width, 1.0),
            )?;
            let bias = weights.get_with_hints(
                3 * width,
                &format!("bias_{name}_{suffix}"),
                Init::Const(0.0),
            )?;
            backend.linear(weight, Some(bias), None)
        };
        Ok(Self { input: part("ih", inputs)?, recurrent: part("hh", width)?, width })
    }

    pub fn run(
        &self,
        backend: &Backend,
        x: &Tensor,
        initial: &Tensor,
        sequences: &[Range<usize>],
        reverse: bool,
    ) -> Result<Tensor> {
        backend.gru(&self.input.forward(x)?, &self.recurrent, initial, sequences, reverse)
    }

    /// Runs over `rows` of `x`. Each of `texts` starts from zero, unless it goes on from the `last` slice.
    fn run_slice(
        &self,
        backend: &Backend,
        x: &Tensor,
        texts: &[Range<usize>],
        rows: &Range<usize>,
        reverse: bool,
        last: Option<&Tensor>,
    ) -> Result<Tensor> {
        let touched = &texts[texts.partition_point(|text| text.end <= rows.start)
            ..texts.partition_point(|text| text.start < rows.end)];
        let own =
            tile(touched.iter().map(|text| text.end.min(rows.end) - text.start.max(rows.start)));
        let initial = Tensor::zeros((own.len(), self.width), x.dtype(), x.device())?;
        match (last, reverse) {
            (Some(last), false) if touched[0].start < rows.start => {
                initial.slice_set(&last.narrow(0, last.dim(0)? - 1, 1)?, 0, 0)?
            }
            (Some(last), true) if touched[own.len() - 1].end > rows.end => {
                initial.slice_set(&last.narrow(0, 0, 1)?, 0, own.len() - 1)?
            }
            _ => {}
        }
        self.run(backend, &x.narrow(0, rows.start, rows.len())?, &initial, &own, reverse)
    }
}

/// A run through bidirectional layers, a slice of rows at a time. No gradient passes between slices.
pub struct Recurrence {
    input: Tensor,
    slices: Vec<Range<usize>>,
    layer: usize,
    /// That layer's slices so far, forwards and backwards.
    outputs: [Vec<Tensor>; 2],
}

impl Recurrence {
    pub fn new(input: Tensor, slice: usize) -> Self {
        let rows = input.dims()[0];
        let slices = (0..rows).step_by(slice).map(|at| at..rows.min(at.saturating_add(slice)));
        Self { input, slices: slices.collect(), layer: 0, outputs: Default::default() }
    }

    /// The last step returns the last layer's states, forwards and backwards.
    pub fn step(
        &mut self,
        backend: &Backend,
        layers: &[[Gru; 2]],
        texts: &[Range<usize>],
    ) -> Result<Option<[Tensor; 2]>> {
        let done = self.outputs[0].len();
        for (direction, slice) in [done, self.slices.len() - 1 - done].into_iter().enumerate() {
            let gru = &layers[self.layer][direction];
            let parts = &mut self.outputs[direction];
            let rows = &self.slices[slice];
            parts.push(gru.run_slice(
                backend,
                &self.input,
                texts,
                rows,
                direction == 1,
                parts.last(),
            )?);
        }
        if done + 1 < self.slices.len() {
            return Ok(None);
        }
        let [forwards, mut backwards] = std::mem::take(&mut self.outputs);
        backwards.reverse();
        let states = [Tensor::cat(&forwards, 0)?, Tensor::cat(&backwards, 0)?];
        self.layer += 1;
        if self.layer == layers.len() {
            return Ok(Some(states));
        }
        self.input = Tensor::cat(&states, 1)?;
        Ok(None)
    }
}
