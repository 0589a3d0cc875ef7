//! Single answers from the networks.

use super::{Engine, Error, Pending};
use crate::decode::PairText;
use crate::engine::queries::Loss;
use crate::engine::{Caller, Models};
use crate::models::KvCache;
use crate::models::dmrst::{CachedPair, Pair, Text};
use crate::punct::{Model, text};
use crate::rst::Label;

impl Engine {
    /// The language model's perplexity over all of `text` but its first token.
    pub fn perplexity(&self, text: &str) -> Pending<f64> {
        let check = || {
            let model = self.models().language()?;
            let tokens = model.encode(text)?;
            let fits = (2..=model.network.max_length).contains(&tokens.len());
            Error::unless(fits, "text", "is too short or too long to score").map(|()| Loss(tokens))
        };
        let run = async |loss, _: &Self, caller: &Caller| {
            Ok(f64::from(caller.ask_one(loss).await?).exp())
        };
        self.submit(check, run).into()
    }

    /// The parser's label for `left + right` as two EDUs; `None` if either has no words.
    pub fn label(&self, left: &str, right: &str) -> Pending<Option<Label>> {
        let check = || {
            let PairText { text, cut, .. } = PairText::continuing(left, right);
            let longest = self.limits().max_prompt_chars();
            let mend = format_args!("it has over {longest} characters; shorten it");
            Error::unless(text.chars().count() <= longest, "text", mend)?;
            Ok(Pair::at(self.models().parser()?.tokenizer().tokenise(&text, &[cut])?, cut))
        };
        let run = async |pair: Option<Pair>, engine: &Self, caller: &Caller| {
            let labels = &engine.models().parser()?.config.labels;
            let answer = caller.ask(pair.map(CachedPair::from)).await?.pop();
            Ok(answer.and_then(|(_, scores)| Some(labels[scores?.best()].clone())))
        };
        self.submit(check, run).into()
    }

    /// Runs every model once, so that a fault shows now and the first request pays for no set-up.
    pub fn warm_up(&self) -> Pending<()> {
        const TEXT: &str = "We stayed in, because it snowed.";
        let run_all = |Models { parser, language, syntax, .. }: &Models| {
            if let Some(parser) = parser {
                let tokens = parser.tokenizer().tokenise(TEXT, &[14])?;
                parser.parse(vec![Text {
                    given: Some(vec![0..13, 14..32]),
                    ..Text::plain(TEXT.into(), tokens)
                }])?;
            }
            if let Some(language) = language {
                language.network.losses(&mut KvCache::default(), &[&language.encode(TEXT)?])?;
            }
            if let Some(syntax) = syntax {
                let (mut sentences, _) = text::paragraphs(TEXT);
                syntax.annotate(&syntax.features(&sentences)?, &mut sentences, |_| true)?;
            }
            Model::bundled_languages().for_each(|language| _ = Model::bundled(language));
            Ok(())
        };
        let run = async move |(), _: &Self, caller: &Caller| {
            caller.run(0, run_all).await.map_err(Error::Load)
        };
        self.submit(|| Ok(()), run).into()
    }
}
