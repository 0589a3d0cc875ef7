//! A resource that running requests share, so that memory has a bound however many there are.

use anyhow::Result;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Tokens that each pool of running completions may hold in the caches, for each in a pass.
const CACHED_PER_PASS_TOKEN: usize = 8;

pub struct Budget {
    /// A request for no more than this has a pool of its own, and never waits behind a large one.
    small: usize,
    /// No request is counted for more.
    most: usize,
    /// For small requests and for large ones.
    pools: [Semaphore; 2],
}

impl Budget {
    pub fn cache_tokens(pass_tokens: usize) -> Self {
        let tokens = (CACHED_PER_PASS_TOKEN * pass_tokens).clamp(4096, 32_768);
        Self { small: tokens / 8, most: tokens / 3, pools: [tokens, tokens].map(Semaphore::new) }
    }

    /// `most` is the limit for one request.
    pub fn text_chars(most: usize) -> Self {
        Self { small: most / 100, most, pools: [most / 4, most].map(Semaphore::new) }
    }

    pub async fn take(&self, amount: usize) -> Result<SemaphorePermit<'_>> {
        let pool = &self.pools[usize::from(amount > self.small)];
        Ok(pool.acquire_many(amount.min(self.most) as u32).await?)
    }
}
