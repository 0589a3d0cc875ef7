//! Completion requests: their checks, and their run.

mod fields;

use std::cell::{Cell, RefCell};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

pub use fields::{Choice, CompleteRequest, CompleteResponse, Relations, Usage};

use super::context::RequestContext;
use super::relations::{Assessment, Wanted};
use super::{Engine, Error, Pending, Steering, Strategy};
use crate::decode::openings::Cues;
use crate::decode::paper::Paper;
use crate::decode::search::{AT_ONCE, Chance, Constraint, Gap, Search, Side, WIDTH};
use crate::decode::{
    Completion, PairEncoding, PairScorer, PairText, Prompt, Settings, Target, sentence,
};
use crate::engine::Caller;
use crate::text::layout::is_blank;
use crate::text::marks::comma_and_stop;

const MAX_CHOICES: usize = 64;
const MAX_N: usize = 16;
const MAX_OPENINGS: usize = 32;
const MAX_OPENING_CHARS: usize = 100;
/// Searches of one request that run at once.
const SEARCHES: usize = 4;
/// Room for the candidates that the parser holds in a step.
const CANDIDATE_TOKENS: usize = 64;

/// A request whose cheap checks have passed.
struct Checked {
    prompt: String,
    /// With its context.
    whole: Prompt,
    prompt_tokens: usize,
    /// `None` is unsteered.
    relations: Vec<Option<Wanted>>,
    openings: Option<Vec<String>>,
    n: usize,
    strategy: Strategy,
    settings: Settings,
    chance: Option<Chance>,
}

impl Engine {
    /// Continues a text so that it holds a relation.
    pub fn complete(&self, request: CompleteRequest) -> Pending<CompleteResponse> {
        self.complete_with(request, |_, _| ()).into()
    }

    /// A faulty request is refused at once. `announce` is told each choice and its index as soon as
    /// it is final, on the scheduler's thread, which it must not block.
    pub fn complete_with(
        &self,
        request: CompleteRequest,
        announce: impl Fn(usize, &Choice) + Send + 'static,
    ) -> Result<Pending<CompleteResponse>, Error> {
        self.submit(
            || request.check(self),
            async |checked, engine, caller| checked.run(engine, caller, announce).await,
        )
    }
}

impl CompleteRequest {
    fn check(self, engine: &Engine) -> Result<Checked, Error> {
        let usual = engine.steering();
        let strategy = self.strategy.unwrap_or(usual.strategy.unless_heated(self.temperature));
        let settings = Steering {
            strategy,
            top_p: self.top_p.unwrap_or(usual.top_p),
            top_k: self.top_k.unwrap_or(usual.top_k),
            tau: self.tau.unwrap_or(usual.tau),
            alpha: self.alpha.unwrap_or(usual.alpha),
            max_tokens: self.max_tokens.unwrap_or(usual.max_tokens),
        }
        .check(self.trace == Some(true))?;
        let chance = strategy.chance(self.temperature, self.seed)?;
        let n = self.n.unwrap_or(1);
        Error::check_count("n", n, MAX_N)?;
        let mend = "paper has one answer; leave n out, or choose another strategy";
        Error::unless(n == 1 || strategy != Strategy::Paper, "n", mend)?;
        let relations = self.relations(engine, MAX_CHOICES / n)?;
        let openings = self.openings.map(|own| check_openings(own, strategy)).transpose()?;

        let whole = Prompt::new(self.context.as_deref().unwrap_or_default(), &self.prompt);
        let prompt_tokens = engine.measure("prompt", &whole.text, settings.max_tokens)?;
        let has_words = !self.prompt.trim_matches(is_blank).is_empty()
            && !engine.models().parser()?.tokenizer().tokenise(&self.prompt, &[])?.is_empty();
        Error::unless(has_words, "prompt", "has no words; give the text to continue")?;
        Ok(Checked {
            prompt: self.prompt,
            whole,
            prompt_tokens,
            relations,
            openings,
            n,
            strategy,
            settings,
            chance,
        })
    }

    fn relations(&self, engine: &Engine, most: usize) -> Result<Vec<Option<Wanted>>, Error> {
        let resolve = |name: &str, field: &str| {
            Wanted::for_completion(&engine.models().parser()?.config, name, field).map(Some)
        };
        match &self.relation {
            None => Ok(vec![None]),
            Some(Relations::One(name)) => Ok(vec![resolve(name, "relation")?]),
            Some(Relations::Several(names)) => {
                let mend = format_args!(
                    "list 1 to {most} relations ({MAX_CHOICES} choices in all), or leave it out for an unsteered completion"
                );
                Error::unless((1..=most).contains(&names.len()), "relation", mend)?;
                names
                    .iter()
                    .enumerate()
                    .map(|(index, name)| resolve(name, &format!("relation[{index}]")))
                    .collect()
            }
        }
    }
}

fn check_openings(mut openings: Vec<String>, strategy: Strategy) -> Result<Vec<String>, Error> {
    let mend = "paper chooses its own; leave them out, or choose another strategy";
    Error::unless(strategy != Strategy::Paper, "openings", mend)?;
    let mend = format_args!("list 1 to {MAX_OPENINGS}, or leave it out for the learned ones");
    Error::unless((1..=MAX_OPENINGS).contains(&openings.len()), "openings", mend)?;
    for (index, opening) in openings.iter_mut().enumerate() {
        *opening = opening.split_whitespace().collect::<Vec<_>>().join(" ");
        let fits =
            opening.contains(char::is_alphanumeric) && opening.chars().count() <= MAX_OPENING_CHARS;
        let mend =
            format_args!("give a word or a phrase, of at most {MAX_OPENING_CHARS} characters");
        Error::unless(fits, &format!("openings[{index}]"), mend)?;
    }
    Ok(openings)
}

impl Checked {
    async fn run(
        self,
        engine: &Engine,
        caller: &Caller,
        announce: impl Fn(usize, &Choice),
    ) -> Result<CompleteResponse, Error> {
        let Self { settings, ref whole, n, .. } = self;
        let is_paper = self.strategy == Strategy::Paper;
        let targets = self.relations.iter().map(|own| Some(own.as_ref()?.target.clone()));
        let targets: &Vec<Option<Target>> = &targets.collect();
        let hypotheses =
            if is_paper { targets.len() } else { AT_ONCE.min(WIDTH * n * targets.len()) };
        let cached = self.prompt_tokens + CANDIDATE_TOKENS + hypotheses * settings.max_tokens;
        let _room = engine.0.cache_tokens.take(cached).await?;
        let scorer = RequestContext::new(engine, caller)?;
        let labels = &engine.models().parser()?.config.labels;
        // The prompt as the language model has it, so that its continuations join on directly.
        let prompt = &Prompt::new("", &self.prompt).text;
        let left = if is_paper { prompt } else { sentence::last_sentence(&scorer, prompt).await? };
        let choices = RefCell::new(vec![None; targets.len() * n]);
        let tokens = Cell::new(0);
        let deliver = async |index: usize, completion: Completion| {
            let pair = match is_paper {
                true => PairText::new(left, &completion.text, PairEncoding::Joined),
                false => PairText::continuing(left, &completion.text),
            };
            let scores = scorer.judge(&[pair]).await?.remove(0);
            tokens.update(|tokens| tokens + completion.tokens);
            let assessment = Assessment::new(labels, targets[index / n].as_ref(), scores.as_ref());
            let choice = self.choice(index, completion, assessment);
            announce(index, &choice);
            choices.borrow_mut()[index] = Some(choice);
            Ok(())
        };
        if is_paper {
            Paper { scorer: &scorer, settings, prompt: whole, left, targets }
                .complete(&deliver)
                .await?;
        } else {
            let [comma, _] = comma_and_stop(prompt);
            let gap = Gap { marks: &[comma], ..Gap::default() };
            let search = Search::new(&scorer, settings, whole, gap).await?;
            self.search(engine, &search, left, &deliver).await?;
        }
        let usage = Usage {
            prompt_tokens: self.prompt_tokens,
            completion_tokens: tokens.get(),
            candidates_scored: scorer.pairs_scored(),
        };
        let seed = self.chance.map(|chance| chance.seed);
        let choices: Vec<Choice> = choices.take().into_iter().flatten().collect();
        usage.record(choices.iter().filter_map(|choice| choice.satisfied));
        Ok(CompleteResponse { choices, usage, seed })
    }

    async fn search(
        &self,
        engine: &Engine,
        search: &Search<'_, RequestContext<'_>>,
        left: &str,
        deliver: &impl AsyncFn(usize, Completion) -> Result<()>,
    ) -> Result<()> {
        let relations = self.relations.iter().enumerate().map(async |(relation, wanted)| {
            let cues = match (&self.openings, wanted) {
                (Some(given), _) => Cues::given(given),
                (None, Some(wanted)) => wanted.cues(&engine.0.openings, &self.prompt),
                (None, None) => Cues::default(),
            };
            let target = wanted.as_ref().map(|wanted| &wanted.target);
            let constraint = Constraint { target, cues: &cues, before: left, side: Side::Right };
            let found = search.find(&[constraint], self.chance, self.n).await?;
            for (place, completion) in found.into_iter().enumerate() {
                deliver(relation * self.n + place, completion).await?;
            }
            Ok(())
        });
        stream::iter(relations).buffer_unordered(SEARCHES).try_collect().await
    }

    fn choice(&self, index: usize, completion: Completion, assessment: Assessment) -> Choice {
        let Completion { mut text, opening, finish_reason, steps, .. } = completion;
        if self.prompt.ends_with(char::is_whitespace) {
            text = text.trim_start().to_owned();
        }
        let Assessment { satisfied, parsed_as, probability } = assessment;
        let relation = self.relations[index / self.n].as_ref().map(|wanted| wanted.name.clone());
        let trace = self.settings.trace.then_some(steps);
        Choice { relation, text, opening, satisfied, parsed_as, probability, finish_reason, trace }
    }
}
