//! Attention in plain candle. Sequences of like length are padded into one tensor, so the number
//! of kernel launches does not grow with the number of sequences.

use std::collections::BTreeMap;

use candle_core::{D, Device, Result, Tensor};
use candle_nn::ops::{softmax, softmax_last_dim};

use super::{Heads, Sequence};

pub struct Layout {
    groups: Vec<Group>,
    /// Where each row of the batch lies among the groups' padded rows.
    places: Tensor,
    /// The cache row of each row of the batch.
    slots: Tensor,
}

struct Group {
    queries: Tensor,
    keys: Tensor,
    /// `sequences × heads × queries × keys`, added to the scores. Without slopes it has one head.
    mask: Tensor,
}

impl Layout {
    pub fn new(sequences: &[Sequence], slopes: &[f32], device: &Device) -> Result<Self> {
        let mut by_length: BTreeMap<u32, Vec<&Sequence>> = BTreeMap::new();
        for sequence in sequences {
            by_length.entry(sequence.rows.len().ilog(8)).or_default().push(sequence);
        }
        let slots: Vec<u32> = sequences.iter().flat_map(Sequence::slots).copied().collect();
        let mut groups = Vec::new();
        let mut places = vec![0u32; slots.len()];
        let mut place = 0;
        for members in by_length.values() {
            let height = members.iter().map(|member| member.rows.len()).max().unwrap_or(0);
            let width = members.iter().map(|member| member.keys.len()).max().unwrap_or(0);
            let mut queries = Vec::new();
            let mut keys = Vec::new();
            let mut mask = Vec::new();
            for member in members {
                // Padding repeats the last real row or key, so it is always finite.
                keys.extend((0..width).map(|at| member.keys[at.min(member.keys.len() - 1)]));
                for row in (0..height).map(|at| (member.rows.start + at).min(member.rows.end - 1)) {
                    queries.push(row as u32);
                    places[row] = place;
                    place += 1;
                    let visible = member.visible(row);
                    mask.extend(
                        (0..width).map(|at| if at < visible { 0.0 } else { f32::NEG_INFINITY }),
                    );
                }
            }
            let mut mask = Tensor::from_vec(mask, (members.len(), 1, height, width), device)?;
            if !slopes.is_empty() {
                // A softmax ignores a row's offset, so the key's position serves for its distance.
                let rise =
                    slopes.iter().flat_map(|slope| (0..width).map(move |at| slope * at as f32));
                mask = mask.broadcast_add(&Tensor::from_iter(rise, device)?.reshape((
                    (),
                    1,
                    width,
                ))?)?;
            }
            groups.push(Group {
                queries: Tensor::new(queries, device)?,
                keys: Tensor::new(keys, device)?,
                mask,
            });
        }
        Ok(Self {
            groups,
            places: Tensor::new(places, device)?,
            slots: Tensor::new(slots, device)?,
        })
    }

    pub fn store(&self, cache: &Tensor, fresh: &Tensor) -> Result<()> {
        let slots = self.slots.unsqueeze(1)?.broadcast_as(fresh.shape())?.contiguous()?;
        cache.scatter_set(&slots, &fresh.contiguous()?, 0)
    }

    pub fn attend(&self, heads: Heads, queries: &Tensor, memory: &Tensor) -> Result<Tensor> {
        let queries = queries.affine(heads.scale().into(), 0.0)?;
        let memory = memory.contiguous()?;
        let parts = self.groups.iter().map(|group| group.attend(heads, &queries, &memory));
        Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)?.index_select(&self.places, 0)
    }
}

impl Group {
    fn attend(&self, heads: Heads, queries: &Tensor, memory: &Tensor) -> Result<Tensor> {
        let (count, _, height, width) = self.mask.dims4()?;
        let shared = heads.key_value;
        let size = heads.size;
        let queries =
            queries.index_select(&self.queries, 0)?.reshape((count, height, heads.query, size))?;
        let queries = queries.transpose(1, 2)?.reshape((count, shared, (), size))?;
        let memory =
            memory.index_select(&self.keys, 0)?.reshape((count, width, 2, shared, size))?;
        let memory = memory.permute((2, 0, 3, 1, 4))?.contiguous()?;
        let scores = queries.matmul(&memory.get(0)?.t()?)?;
        let scores =
            scores.reshape((count, heads.query, height, width))?.broadcast_add(&self.mask)?;
        // The fused softmax has no backward pass.
        let weights = if scores.track_op() {
            softmax(&scores, D::Minus1)
        } else {
            softmax_last_dim(&scores)
        }?;
        let mixed = weights.reshape((count, shared, (), width))?.matmul(&memory.get(1)?)?;
        mixed
            .reshape((count, heads.query, height, size))?
            .transpose(1, 2)?
            .reshape((count * height, ()))
    }
}
