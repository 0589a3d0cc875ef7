//! Punctuation requests in the engine's queue.

use futures::FutureExt;
use tokio::sync::oneshot;

use super::{Analysed, PunctuationRequest, RephraseRequest, Rephrased, Restored};
use crate::engine::resident::Resident;
use crate::engine::{Engine, Error};

impl Engine {
    pub async fn restore(&self, request: PunctuationRequest) -> Result<Restored, Error> {
        self.punctuate(request, async |resident, request| {
            resident.models.punctuation.restore(request, &resident.pause()).await
        })
        .await
    }

    pub async fn analyse(&self, request: PunctuationRequest) -> Result<Analysed, Error> {
        self.punctuate(request, async |resident, request| {
            resident.models.punctuation.analyse(request, &resident.pause()).await
        })
        .await
    }

    pub async fn rephrase(&self, request: RephraseRequest) -> Result<Rephrased, Error> {
        let (request, edits) = request.split();
        edits.check()?;
        self.punctuate(request, async |resident, request| {
            resident.models.punctuation.rephrase(request, edits, &resident.pause()).await
        })
        .await
    }

    async fn punctuate<T: Send + 'static>(
        &self,
        request: PunctuationRequest,
        work: impl AsyncFnOnce(&Resident<'_>, &PunctuationRequest) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let place = self.admit()?;
        let chars = self.models.punctuation.check(&request, self.limits)?;
        if request.conllu.is_none() && !self.models.punctuation.has_syntax() {
            // It loads on a thread of its own, while the step loop serves others.
            let (models, (reply, loaded)) = (self.models.clone(), oneshot::channel());
            std::thread::spawn(move || reply.send(models.punctuation.syntax().map(drop)));
            loaded.await.map_err(anyhow::Error::from)??;
        }
        place
            .submit(move |resident| {
                async move {
                    let _room = resident.text_chars.take(chars).await?;
                    work(resident, &request).await
                }
                .boxed_local()
            })
            .await
    }
}
