//! A biaffine classifier of the two children of a node.

use candle_core::{Result, Tensor};
use candle_nn::{Init, VarBuilder};

use crate::models::layers::{linear, uniform};
use crate::ops::{Backend, Linear};

/// The left and the right child's pooled EDUs, with a row for each node.
pub struct Sides(pub(super) [Tensor; 2]);

pub(super) struct Classifier {
    spaces: [Linear; 2],
    sides: [Linear; 2],
    bilinear: Linear,
    bias: Option<Tensor>,
}

impl Classifier {
    pub fn load(
        backend: &Backend,
        weights: &VarBuilder,
        [inputs, size, classes]: [usize; 3],
    ) -> Result<Self> {
        const BIAS: &str = "weight_bilateral.bias";
        let space = |name| linear(backend, weights.pp(name), (size, inputs), false, 1.0);
        let side = |name| linear(backend, weights.pp(name), (classes, size), false, 1.0);
        let shape = (classes, size, size);
        let bilinear =
            weights.get_with_hints(shape, "weight_bilateral.weight", uniform(size, 0.4))?;
        Ok(Self {
            spaces: [space("labelspace_left")?, space("labelspace_right")?],
            sides: [side("weight_left")?, side("weight_right")?],
            bilinear: backend.linear(bilinear.reshape((classes * size, size))?, None, None)?,
            bias: weights
                .contains_tensor(BIAS)
                .then(|| weights.get_with_hints(classes, BIAS, Init::Const(0.0)))
                .transpose()?,
        })
    }

    /// `nodes × classes`
    pub fn logits(&self, Sides([left, right]): &Sides) -> Result<Tensor> {
        let left = &self.spaces[0].forward(left)?.elu(1.0)?;
        let right = &self.spaces[1].forward(right)?.elu(1.0)?;
        let (nodes, size) = left.dims2()?;
        let forms = self.bilinear.forward(right)?.reshape((nodes, (), size))?;
        let joint = forms.broadcast_mul(&left.unsqueeze(1)?)?.sum(2)?;
        let logits = (joint + self.sides[0].forward(left)? + self.sides[1].forward(right)?)?;
        self.bias.as_ref().map_or(Ok(logits.clone()), |bias| logits.broadcast_add(bias))
    }
}
