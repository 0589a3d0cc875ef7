//! Completion requests: their checks, and their run on the resident models.

mod fields;

use std::cell::{Cell, RefCell};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

pub use fields::{Choice, CompleteRequest, CompleteResponse, Relations, Usage};

use super::relations::{self, Assessment};
use super::resident::Resident;
use super::session::Session;
use super::{Engine, Error, Steering, Strategy, metrics};
use crate::steer::paper::Paper;
use crate::steer::search::{Chance, Demand, Place, Search, Shape, WIDTH};
use crate::steer::{Completion, Lead, Question, Scorer, Seam, Settings, Target, sentence};
use crate::text::layout::is_blank;

const MAX_CHOICES: usize = 64;
const MAX_N: usize = 16;
/// Searches of one request that run at once.
const SEARCHES: usize = 8;
/// Room for the candidates that the parser holds in a step.
const CANDIDATE_TOKENS: usize = 64;

/// A request whose cheap checks have passed.
pub struct Checked {
    prompt: String,
    lead: Lead,
    prompt_tokens: usize,
    names: Vec<Option<String>>,
    targets: Vec<Option<Target>>,
    n: usize,
    strategy: Strategy,
    settings: Settings,
    chance: Option<Chance>,
}

impl CompleteRequest {
    pub(super) fn check(self, engine: &Engine) -> Result<Checked, Error> {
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
        let (chance, n) = (strategy.chance(self.temperature, self.seed)?, self.n.unwrap_or(1));
        Error::unless((1..=MAX_N).contains(&n), "n", format_args!("must be from 1 to {MAX_N}"))?;
        let mend = "paper has one answer; leave n out, or choose another strategy";
        Error::unless(n == 1 || strategy != Strategy::Paper, "n", mend)?;
        let (names, targets) =
            self.targets(engine, MAX_CHOICES / n)?.into_iter().map(Option::unzip).unzip();

        let lead = Lead::new(self.context.as_deref().unwrap_or_default(), &self.prompt);
        let prompt_tokens = engine.measure("prompt", &lead.text, settings.max_tokens)?;
        let has_words = !self.prompt.trim_matches(is_blank).is_empty()
            && !engine.models().parser.reader().read(&self.prompt, &[])?.is_empty();
        Error::unless(has_words, "prompt", "has no words; give the text to continue")?;
        Ok(Checked {
            prompt: self.prompt,
            lead,
            prompt_tokens,
            names,
            targets,
            n,
            strategy,
            settings,
            chance,
        })
    }

    fn targets(
        &self,
        engine: &Engine,
        most: usize,
    ) -> Result<Vec<Option<(String, Target)>>, Error> {
        let resolve = |name: &str, field: &str| {
            relations::resolve_for_completion(&engine.models().parser.config.labels, name, field)
                .map(Some)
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

impl Checked {
    /// `announce` is told each choice and its index as soon as it is final.
    pub(super) async fn run(
        self,
        resident: &Resident<'_>,
        announce: impl Fn(usize, &Choice),
    ) -> Result<CompleteResponse, Error> {
        let lines = match self.strategy {
            Strategy::Paper => self.targets.len(),
            _ => {
                WIDTH
                    * SEARCHES
                        .min(self.targets.len() * if self.chance.is_some() { self.n } else { 1 })
            }
        };
        let _room = resident
            .cache_tokens
            .take(self.prompt_tokens + CANDIDATE_TOKENS + lines * self.settings.max_tokens)
            .await?;
        let scorer = Session::new(resident)?;
        // The prompt as the language model has it, so that its continuations join on directly.
        let prompt = &Lead::new("", &self.prompt).text;
        let (left, seam) = match self.strategy {
            Strategy::Paper => (&prompt[..], Seam::Joined),
            _ => (sentence::last_sentence(&scorer, prompt).await?, Seam::Apart),
        };
        let (choices, tokens) =
            (RefCell::new(vec![None; self.targets.len() * self.n]), Cell::new(0));
        let deliver = async |index: usize, completion: Completion| {
            let judgement =
                scorer.judge(&[Question::new(left, &completion.text, seam)]).await?.remove(0);
            let (labels, target) =
                (&resident.models.parser.config.labels, self.targets[index / self.n].as_ref());
            tokens.update(|tokens| tokens + completion.tokens);
            let choice =
                self.choice(index, completion, Assessment::new(labels, target, judgement.as_ref()));
            announce(index, &choice);
            choices.borrow_mut()[index] = Some(choice);
            Ok(())
        };
        let (settings, lead, targets) = (self.settings, &self.lead, &self.targets[..]);
        match self.strategy {
            Strategy::Paper => {
                Paper { scorer: &scorer, settings, lead, prompt, targets }
                    .complete(&deliver)
                    .await?
            }
            _ => {
                self.search(
                    &Search::new(&scorer, settings, lead, Shape::SENTENCE).await?,
                    left,
                    &deliver,
                )
                .await?
            }
        }
        let usage = Usage {
            prompt_tokens: self.prompt_tokens,
            completion_tokens: tokens.get(),
            candidates_scored: scorer.pairs_scored(),
        };
        let seed = self.chance.map(|chance| chance.seed);
        let choices: Vec<Choice> = choices.take().into_iter().flatten().collect();
        metrics::written(&usage, choices.iter().filter_map(|choice| choice.satisfied));
        Ok(CompleteResponse { choices, usage, seed })
    }

    async fn search(
        &self,
        search: &Search<'_, Session<'_>>,
        left: &str,
        deliver: &impl AsyncFn(usize, Completion) -> Result<()>,
    ) -> Result<()> {
        let draws_at_once = (SEARCHES / self.targets.len()).max(1);
        let relations = self.targets.iter().enumerate().map(|(relation, target)| async move {
            let demands = Vec::from_iter(target.iter().map(|target| Demand {
                target,
                before: left,
                place: Place::Right,
            }));
            let deliver =
                async |draw, completion| deliver(relation * self.n + draw, completion).await;
            search.find_several(&demands, self.chance, self.n, draws_at_once, deliver).await
        });
        stream::iter(relations).buffer_unordered(SEARCHES).try_collect().await
    }

    fn choice(&self, index: usize, completion: Completion, assessment: Assessment) -> Choice {
        let Completion { mut text, finish_reason, steps, .. } = completion;
        if self.prompt.ends_with(char::is_whitespace) {
            text = text.trim_start().to_owned();
        }
        let Assessment { satisfied, parsed_as, probability } = assessment;
        let (relation, trace) =
            (self.names[index / self.n].clone(), self.settings.trace.then_some(steps));
        Choice { relation, text, satisfied, parsed_as, probability, finish_reason, trace }
    }
}
