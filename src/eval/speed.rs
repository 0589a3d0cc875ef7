//! The speed of each network alone, on random tokens.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::models::dmrst::Parser;
use crate::models::{Decoder, EncoderBatch, KvCache, Prefix};

/// Ids below this are ordinary tokens in every vocabulary.
const IDS: std::ops::Range<u32> = 100..20_000;
const PROMPT_TOKENS: usize = 16;
const STEPS: usize = 32;

fn ids(count: usize, random: &mut impl RngExt) -> Vec<u32> {
    (0..count).map(|_| random.random_range(IDS)).collect()
}

/// The median time of `run`, which returns its own, over at least three runs and `total`.
fn median_seconds(total: Duration, mut run: impl FnMut() -> Result<Duration>) -> Result<f64> {
    run()?;
    let started = Instant::now();
    let mut times = Vec::new();
    while times.len() < 3 || started.elapsed() < total {
        times.push(run()?);
    }
    times.sort_unstable();
    Ok(times[times.len() / 2].as_secs_f64())
}

/// Tokens a second through the parser's encoder, in passes of the size that parsing uses.
pub fn encoding(parser: &Parser, sequences: usize, length: usize, total: Duration) -> Result<f64> {
    let all = ids(sequences * length, &mut ChaCha8Rng::seed_from_u64(0));
    let passes = all.len().div_ceil(parser.backend().pass_tokens());
    let seconds = median_seconds(total, || {
        let started = Instant::now();
        for pass in all.chunks(length * sequences.div_ceil(passes)) {
            let mut batch = EncoderBatch::default();
            pass.chunks(length).for_each(|sequence| _ = batch.push(sequence, length));
            parser.encoder().forward(batch, None)?.device().synchronize()?;
        }
        Ok(started.elapsed())
    })?;
    Ok(all.len() as f64 / seconds)
}

/// Tokens a second in greedy decoding, after a short prompt.
pub fn decoding(decoder: &Decoder, sequences: usize, total: Duration) -> Result<f64> {
    let mut cache = KvCache::default();
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let seconds = median_seconds(total, || {
        let mut reads: Vec<_> =
            (0..sequences).map(|_| (Prefix::default(), ids(PROMPT_TOKENS, &mut random))).collect();
        let mut started = Instant::now();
        for step in 0..=STEPS {
            let mut batch: Vec<_> =
                reads.iter_mut().map(|(prefix, tokens)| (prefix, &tokens[..])).collect();
            let next = decoder.next(&mut cache, &mut batch, &vec![1; sequences])?;
            reads.iter_mut().zip(next).for_each(|(read, (best, _))| read.1 = vec![best[0].0]);
            started = if step == 0 { Instant::now() } else { started };
        }
        Ok(started.elapsed())
    })?;
    Ok((sequences * STEPS) as f64 / seconds)
}
