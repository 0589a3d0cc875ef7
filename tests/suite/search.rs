//! The `search` strategy in a made-up world, whose language model knows a few sentences and whose
//! parser goes by their first word.

use std::cell::Cell;

use anyhow::Result;
use futures::executor::block_on;
use rhetor::decode::openings::Cues;
use rhetor::decode::search::{Chance, Constraint, Gap, Search, Side, WIDTH};
use rhetor::decode::sentence::last_sentence;
use rhetor::decode::{
    Completion, FinishReason, Next, PairScorer, PairText, Prompt, Settings, Target, TokenScorer,
    Vocabulary,
};
use rhetor::rst::{Boundary, PairScores};
use rhetor::text::sentences::looks_finished;

use crate::support::likeliest;

const SETTINGS: Settings =
    Settings { top_p: 0.75, top_k: 100, tau: 0.1, alpha: 0.7, max_tokens: 30, trace: false };

struct World {
    /// Each continuation, with `|` between its tokens, and its weight.
    sentences: Vec<(Vec<u32>, f32)>,
    vocabulary: Vec<&'static str>,
    judged: Cell<usize>,
}

impl World {
    fn new(sentences: &[(&'static str, f32)]) -> Self {
        let mut vocabulary: Vec<&str> =
            sentences.iter().flat_map(|(text, _)| text.split('|')).collect();
        vocabulary.sort_unstable();
        vocabulary.dedup();
        let id = |piece| vocabulary.binary_search(&piece).unwrap() as u32;
        let sentences =
            sentences.iter().map(|(text, weight)| (text.split('|').map(id).collect(), *weight));
        Self { sentences: sentences.collect(), vocabulary, judged: Cell::new(0) }
    }

    /// Label 1 is a condition. The rough view also takes "as" for one.
    fn scores(&self, PairText { text, cut, .. }: &PairText, is_rough: bool) -> Option<PairScores> {
        let first = text[*cut..].split_whitespace().next()?;
        let share = if first == "if" || (is_rough && first == "as") { 0.95 } else { 0.02 };
        let boundaries = vec![Boundary { tokens_in: 0, byte: cut + 1 }];
        Some(PairScores { probabilities: vec![1.0 - share, share], senses: Vec::new(), boundaries })
    }

    fn find(&self, prompt: &str, label: Option<usize>) -> Completion {
        self.find_with(prompt, label, &Cues::default(), None, 1).remove(0)
    }

    fn find_with(
        &self,
        prompt: &str,
        label: Option<usize>,
        cues: &Cues,
        chance: Option<Chance>,
        count: usize,
    ) -> Vec<Completion> {
        let whole = Prompt::new("", prompt);
        let target = label.map(|label| Target::labels(&[label]));
        let constraint =
            Constraint { target: target.as_ref(), cues, before: prompt, side: Side::Right };
        let gap = Gap { marks: &[","], ..Gap::default() };
        let search = block_on(Search::new(self, SETTINGS, &whole, gap)).unwrap();
        block_on(search.find(&[constraint], chance, count)).unwrap()
    }
}

impl TokenScorer for World {
    /// `None` before the prompt.
    type Prefix = Option<Vec<u32>>;

    async fn read(
        &self,
        prefix: &Self::Prefix,
        tokens: &[u32],
        count: usize,
    ) -> Result<(Self::Prefix, Next)> {
        let read = prefix.as_ref().map_or(Vec::new(), |prefix| [prefix, tokens].concat());
        let mut weights = vec![0.0; self.vocabulary.len()];
        for (sentence, weight) in &self.sentences {
            if let Some([next, ..]) = sentence.strip_prefix(&read[..]) {
                weights[*next as usize] += weight;
            }
        }
        Ok((Some(read), likeliest(&weights, count)))
    }
}

impl PairScorer for World {
    async fn judge(&self, pairs: &[PairText]) -> Result<Vec<Option<PairScores>>> {
        self.judged.update(|count| count + pairs.len());
        Ok(pairs.iter().map(|pair| self.scores(pair, false)).collect())
    }

    async fn propose(&self, pairs: &[PairText]) -> Result<Vec<Option<PairScores>>> {
        Ok(pairs.iter().map(|pair| self.scores(pair, true)).collect())
    }

    async fn segment(&self, text: &str) -> Result<Option<Vec<usize>>> {
        Ok(Some(text.match_indices("Then").map(|(at, _)| at).collect()))
    }

    fn free_tokens(&self) -> usize {
        1
    }
}

impl Vocabulary for World {
    fn encode(&self, _: &str) -> Result<Vec<u32>> {
        Ok(vec![0])
    }

    fn encode_after(&self, mut text: &str) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        while let Some(token) = self.vocabulary.iter().rposition(|piece| text.starts_with(piece)) {
            tokens.push(token as u32);
            text = &text[self.vocabulary[token].len()..];
        }
        Ok(tokens)
    }

    fn decode(&self, tokens: &[u32]) -> Result<String> {
        Ok(tokens.iter().map(|&token| self.vocabulary[token as usize]).collect())
    }

    fn ends_sequence(&self, _: u32) -> bool {
        false
    }
}

#[test]
fn an_unlikely_opening_is_found_after_one_that_fools_the_rough_view() {
    let world = World::new(&[
        (" and| they| ran| off|.|\n", 500.0),
        (" as| they| ran| off|.|\n", 100.0),
        (" if| they| ran| off|.|\n", 0.5),
    ]);
    assert_eq!(world.find("We left,", Some(1)).text, " if they ran off.");
    assert_eq!(world.find("We left,", None).text, " and they ran off.");
}

#[test]
fn a_relation_out_of_reach_still_gets_a_finished_sentence() {
    let completion = World::new(&[(" and| they| ran| off|.|\n", 1.0)]).find("We left,", Some(1));
    assert_eq!(
        (&completion.text[..], completion.finish_reason),
        (" and they ran off.", FinishReason::Sentence)
    );
}

#[test]
fn a_search_with_nothing_to_try_says_so() {
    let completion = World::new(&[(" **|so|**|.|\n", 1.0)]).find("We left,", Some(1));
    assert_eq!((&completion.text[..], completion.finish_reason), ("", FinishReason::Exhausted));
}

#[test]
fn a_comma_that_opens_a_completion_closes_the_first_edu() {
    let world =
        World::new(&[(" and| they| ran| off|.|\n", 5.0), (",| if| they| ran| off|.|\n", 1.0)]);
    assert_eq!(world.find("We left", Some(1)).text, ", if they ran off.");
    assert_eq!(world.find("We left ", Some(1)).text, " and they ran off.");
}

#[test]
fn a_sentence_ends_where_a_reader_would_end_it() {
    for (prompt, sentence, expected) in [
        (
            "We left,",
            " if| you| saw| Dr|.| Lee| there|.| Then| we| ran|.|\n",
            " if you saw Dr. Lee there.",
        ),
        ("We left,", " if| Dr|.| Lee| came|.|\n", " if Dr. Lee came."),
        ("We left,", " if| it| cost| 3|.|5| euros|!|\n", " if it cost 3.5 euros!"),
        ("We left,", " if| it| was| the| U|.|S|.| army|?|\n", " if it was the U.S. army?"),
        ("We left,", " if| he| said| \"|go| now|.|\"| Then| we", " if he said \"go now.\""),
        ("We left (in June,", " if| memory| serves| me|)|.|\n", " if memory serves me)."),
        ("We left (in June,", " if| memory| serves| me|.|\n", " if memory serves me)."),
        ("We left,", " if| he| said| \"|go| now|.| Then| we", " if he said \"go now.\""),
        ("It is **never on,", " if| you| go| out|.|\n", " if you go out**."),
        ("It is **never on,", " if| you| go| out|.|**|\n", " if you go out.**"),
        ("I told 'em :( to go,", " if| it| was| late|.|\n", " if it was late."),
        ("Please visit", " www|.|example|.|org|.|\n", " www.example.org."),
        ("我们走了，", "因为|下雨|了|。|\n", "因为下雨了。"),
    ] {
        let completion = World::new(&[(sentence, 1.0)]).find(prompt, None);
        assert_eq!(
            (&completion.text[..], completion.finish_reason),
            (expected, FinishReason::Sentence)
        );
        assert!(looks_finished(&format!("{prompt}{expected}")));
    }
}

#[test]
fn what_a_writer_would_reject_loses_however_likely_it_is() {
    for fault in [
        " if|.|\n",
        " if| we| left| the| house|.|\n",
        " if| it| is| so| it| is| so|.|\n",
        " if| he| said| so|)|.|\n",
        " if| he| said| **|so|**|.|\n",
    ] {
        let world = World::new(&[(fault, 20.0), (" if| they| ran| off|.|\n", 1.0)]);
        assert_eq!(world.find("We left the house,", Some(1)).text, " if they ran off.", "{fault}");
    }
}

#[test]
fn the_last_sentence_starts_where_the_segmenter_agrees() {
    let world = World::new(&[]);
    for (prompt, expected) in [
        ("It rained. Then we saw Dr. Lee,", "Then we saw Dr. Lee,"),
        (
            "It rained. Then we stayed with the\r\nLees all day. ",
            "Then we stayed with the\r\nLees all day. ",
        ),
        ("A title\n\nWe met Dr. Lee,", "We met Dr. Lee,"),
        ("It rained. Then it stopped.\n\n", "Then it stopped.\n\n"),
    ] {
        assert_eq!(block_on(last_sentence(&world, prompt)).unwrap(), expected);
    }
}

#[test]
fn a_blank_page_starts_as_prose_does() {
    let world = World::new(&[("import| it| all|.|\n", 20.0), ("They| ran| off|.|\n", 1.0)]);
    assert_eq!(world.find("", None).text, "They ran off.");
}

#[test]
fn a_repeat_that_the_model_is_sure_of_stays() {
    let world = World::new(&[(" States|.|\n", 50.0), (" Kingdom|.|\n", 1.0)]);
    let prompt = "She lives in the United States. He was born in the United";
    assert_eq!(world.find(prompt, None).text, " States.");
}

#[test]
fn given_openings_replace_all_others_and_choices_differ_under_one() {
    let world = World::new(&[
        (" if| they| ran| off|.|\n", 500.0),
        (" as| long| as| it| snowed|.|\n", 2.0),
        (" as| long| as| he| paid|.|\n", 1.0),
    ]);
    let found = world.find_with("We left,", Some(1), &Cues::given(&["as long as".into()]), None, 2);
    let texts = found.iter().map(|own| (&own.text[..], own.opening.as_deref().unwrap()));
    assert!(
        texts
            .eq([(" as long as it snowed.", "as long as"), (" as long as he paid.", "as long as")])
    );
}

#[test]
fn a_relation_out_of_reach_costs_two_rounds_and_no_more() {
    let sentences = (0..60).map(|at| (&*format!(" w{at}| they| ran|.|\n").leak(), 1.0));
    let world = World::new(&sentences.collect::<Vec<_>>());
    world.find("We left,", Some(1));
    assert_eq!(world.judged.get(), 2 * WIDTH);
}

#[test]
fn a_sample_varies_when_hot_and_is_the_search_when_cold() {
    let world = World::new(&[
        (" if| they| ran| off|.|\n", 4.0),
        (" if| they| ran| away|.|\n", 3.0),
        (" if| they| sat| down|.|\n", 2.0),
    ]);
    let texts = |temperature| {
        let draw = |seed| {
            let chance = Some(Chance { temperature, seed, draw: 0 });
            world.find_with("We left,", Some(1), &Cues::default(), chance, 1).remove(0).text
        };
        (0..40).map(draw).collect::<std::collections::HashSet<_>>()
    };
    assert_eq!(texts(0.01), [world.find("We left,", Some(1)).text].into());
    assert!(texts(1.0).len() > 1);
}
