//! Rotary position embedding, in the half-split layout of Hugging Face's Llama.

use candle_core::{Result, Tensor};

use super::bridge::{tensor, with_rows};
use super::matrix::map_rows;
use super::{Backend, Heads, cuda};

impl Backend {
    /// Turns the queries and keys of `qkv`. `cos` and `sin` are `rows × size / 2`. Inference only.
    pub fn rotary(&self, qkv: &Tensor, heads: Heads, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
        if qkv.track_op() {
            candle_core::bail!("the rotary embedding has no backward pass");
        }
        let (rows, width) = qkv.dims2()?;
        let turned = (heads.query + heads.key_value) * heads.size;
        if self.fuses_on_gpu(&[qkv]) {
            return cuda::map(
                "rotary",
                (rows, width),
                qkv.dtype(),
                &[qkv, cos, sin],
                &[turned as u32],
            );
        }
        if self.level.is_none() {
            let split =
                qkv.narrow(1, 0, turned)?.reshape((1, rows, (), heads.size))?.contiguous()?;
            let front =
                candle_nn::rotary_emb::rope_thd(&split, cos, sin)?.reshape((rows, turned))?;
            return Tensor::cat(&[front, qkv.narrow(1, turned, width - turned)?], 1);
        }
        let values = with_rows([qkv, cos, sin], |[qkv, cos, sin]| {
            map_rows(rows, width, |row, out: &mut [f32]| {
                out.copy_from_slice(qkv.row(row));
                for head in out[..turned].chunks_exact_mut(heads.size) {
                    let (low, high) = head.split_at_mut(heads.size / 2);
                    let angles = cos.row(row).iter().zip(sin.row(row));
                    for ((low, high), (cos, sin)) in low.iter_mut().zip(high).zip(angles) {
                        (*low, *high) = (*low * cos - *high * sin, *high * cos + *low * sin);
                    }
                }
            })
        })?;
        tensor(values, width)
    }
}
