//! The punctuation model's dynamic programs against brute force, on small random trees.

use rand::prelude::*;
use rhetor::punct::training::Objective;
use rhetor::punct::{Direction, Model, Phrases, Restoring, Sentence, Token, Word};

use crate::support::seeded;

const DIRECTIONS: [Direction; 3] = [Direction::LeftToRight, Direction::RightToLeft, Direction::Off];

/// Any tree, projective or not.
fn heads(count: usize, random: &mut impl RngExt) -> Vec<Option<usize>> {
    let mut order = Vec::from_iter(0..count);
    let mut heads = vec![None; count];
    order.shuffle(random);
    (1..count).for_each(|at| heads[order[at]] = Some(order[random.random_range(0..at)]));
    heads
}

fn sentence(count: usize, strings: &[&[&str]], random: &mut impl RngExt) -> Sentence {
    let mut sentence = Sentence::default();
    let mut heads = heads(count, random).into_iter();
    for _ in 0..=count {
        for mark in *strings.choose(random).unwrap() {
            sentence.push_mark(Token::new("", mark), (*mark).to_owned());
        }
        let Some(head) = heads.next() else { break };
        let mut pick = |names: &[&str]| (*names.choose(random).unwrap()).to_owned();
        sentence.push_word(Word {
            token: Token::new(" ", &pick(&["one", "two", "six", "etc."])),
            tag: pick(&["NOUN", "VERB"]),
            relation: pick(&["obj", "appos"]),
            head,
            ..Word::default()
        });
    }
    sentence
}

fn treebank() -> Vec<Sentence> {
    let strings: [&[&str]; 5] = [&[], &[], &[","], &["."], &[")", ","]];
    let mut random = seeded(1);
    (0..40).map(|index| sentence(1 + index % 3, &strings, &mut random)).collect()
}

/// At a random point.
fn objective(direction: Direction, penalty: f64) -> (Objective<'static>, Vec<f32>) {
    let (mut objective, mut point) =
        Objective::new(&treebank(), direction, |sides| penalty * sides.concat().len() as f64);
    let mut random = seeded(2);
    point.iter_mut().for_each(|weight| *weight = random.random_range(-0.7..0.7));
    objective.move_to(&point);
    (objective, point)
}

/// Every way through the channel: its surface and its probability.
fn ways<'a>(model: &'a Model, mut underlying: Vec<&'a str>) -> Vec<(Vec<&'a str>, f64)> {
    let turn = |marks: &mut [&str]| {
        if model.direction() == Direction::RightToLeft {
            marks.reverse();
        }
    };
    turn(&mut underlying);
    let mut ways = vec![(underlying.iter().take(1).copied().collect::<Vec<_>>(), 1.0)];
    for read in underlying.into_iter().skip(1) {
        let step = |(mut marks, probability): (Vec<&'a str>, f64)| {
            let mut window = [marks.pop().unwrap(), read];
            turn(&mut window);
            model.rules(window).into_iter().map(move |mut rule| {
                turn(&mut rule.to);
                ([marks.clone(), rule.to].concat(), probability * f64::from(rule.probability))
            })
        };
        ways = ways.into_iter().flat_map(step).collect();
    }
    ways.iter_mut().for_each(|(marks, _)| turn(marks));
    ways
}

type Pairs<'a> = Vec<[Vec<&'a str>; 2]>;

/// For each choice of pairs: the sum over the channel's ways, and the best of them.
fn enumerate<'a>(model: &'a Model, sentence: &'a Sentence) -> Vec<(Pairs<'a>, f64, f64)> {
    let mut choices: Vec<(Pairs, f64)> = vec![(Vec::new(), 1.0)];
    for options in model.attachments(sentence) {
        let longer = choices.iter().flat_map(|(pairs, probability)| {
            options.iter().map(move |own| {
                (
                    [&pairs[..], std::slice::from_ref(&own.sides)].concat(),
                    probability * f64::from(own.probability),
                )
            })
        });
        choices = longer.collect();
    }
    let spans = sentence.phrases().spans;
    let mut by_width = Vec::from_iter(0..spans.len());
    by_width.sort_by_key(|&word| spans[word].len());
    let weigh = |(pairs, attached): (Pairs<'a>, f64)| {
        let mut sum = attached;
        let mut best = attached;
        for slot in 0..sentence.slots.len() {
            let ending = by_width
                .iter()
                .filter(|&&word| spans[word].end == slot)
                .flat_map(|&word| &pairs[word][1]);
            let starting = by_width
                .iter()
                .rev()
                .filter(|&&word| spans[word].start == slot)
                .flat_map(|&word| &pairs[word][0]);
            let anchor = sentence.anchor(slot).into_iter();
            let surface: Vec<&str> = anchor.clone().chain(sentence.kinds(slot)).collect();
            let all = ways(model, anchor.chain(ending.chain(starting).copied()).collect());
            let fitting = all
                .iter()
                .filter(|(marks, _)| *marks == surface)
                .map(|(_, probability)| *probability);
            (sum, best) = (sum * fitting.clone().sum::<f64>(), best * fitting.fold(0.0, f64::max));
            if sum == 0.0 {
                break;
            }
        }
        (pairs, sum, best)
    };
    choices.into_iter().map(weigh).collect()
}

#[test]
fn inside_and_viterbi_match_brute_force() {
    for direction in DIRECTIONS {
        let model = objective(direction, 0.0).0.model("xx", "made up");
        for sentence in &treebank()[..18] {
            let all = enumerate(&model, sentence);
            let total: f64 = all.iter().map(|(_, sum, _)| sum).sum();
            let (found, fell_back) = model.log_probability(sentence);
            assert_eq!(fell_back, total == 0.0);
            if fell_back {
                assert_eq!(direction, Direction::Off);
                continue;
            }
            assert!((found - total.ln()).abs() < 1e-9, "{found} against {}", total.ln());

            let analysis = model.analyse(sentence);
            let chosen = analysis.punctemes.iter().map(|sides| {
                sides.each_ref().map(|side| side.iter().map(|own| own.mark.kind.as_str()).collect())
            });
            let chosen: Pairs = chosen.collect();
            let own = all.iter().find(|(pairs, ..)| *pairs == chosen).unwrap().2;
            let best = all.iter().map(|(.., best)| *best).fold(0.0, f64::max);
            assert!(own > best * (1.0 - 1e-9), "{direction:?}: {own} against {best}");
            assert!(analysis.slots.iter().all(|slot| slot.is_explained));
        }
    }
}

#[test]
fn gradients_match_differences_of_brute_force() {
    const PENALTY: f64 = 0.5;
    for direction in [Direction::LeftToRight, Direction::RightToLeft] {
        let (mut objective, point) = objective(direction, PENALTY);
        let mut random = seeded(3);
        for (index, sentence) in treebank().iter().enumerate().take(9) {
            let mut gradient = vec![0.0; point.len()];
            objective.move_to(&point);
            objective.add_gradient(index, &mut gradient);
            let way: Vec<f32> = point.iter().map(|_| random.random_range(-1.0..1.0)).collect();
            let [below, above] = [-1e-2, 1e-2].map(|step| {
                objective.move_to(&Vec::from_iter(
                    point.iter().zip(&way).map(|(at, way)| at + step * way),
                ));
                let model = objective.model("xx", "made up");
                let penalised = enumerate(&model, sentence).into_iter().map(|(pairs, sum, _)| {
                    sum * (-PENALTY * pairs.concat().concat().len() as f64).exp()
                });
                penalised.sum::<f64>().ln()
            });
            let slope: f32 = gradient.iter().zip(&way).map(|(slope, way)| slope * way).sum();
            let difference = (above - below) / 2e-2;
            assert!((f64::from(slope) - difference).abs() < 0.02, "{slope} against {difference}");
        }
    }
}

#[test]
fn lifting_makes_phrases_whole_and_moves_no_word_further_than_it_must() {
    let mut random = seeded(4);
    for count in (1..12).cycle().take(2000) {
        let heads = heads(count, &mut random);
        let above = |heads: &[Option<usize>], word| {
            Vec::from_iter(std::iter::successors(Some(word), |&at| heads[at]))
        };
        let phrases = Phrases::new(&heads);
        for word in 0..count {
            let members = (0..count).filter(|&at| above(&phrases.heads, at).contains(&word));
            assert!(members.eq(phrases.spans[word].clone()));
            let ancestors = above(&heads, word);
            let span = &phrases.spans[word];
            let Some(head) = phrases.heads[word] else { continue };
            assert!(ancestors.contains(&head));
            for &skipped in ancestors[1..].iter().take_while(|&&ancestor| ancestor != head) {
                let own = &phrases.spans[skipped];
                assert!(own.start != span.end && own.end != span.start, "{heads:?}");
            }
        }
    }
}

#[test]
fn odd_sentences_get_answers_from_every_bundled_model() {
    let strings: [&[&str]; 8] = [
        &[],
        &[],
        &[],
        &[","],
        &["‽"],
        &["”", "("],
        &[")", "!", "‽", ",", ".", "?", "]", ";"],
        &["^"],
    ];
    let mut random = seeded(5);
    for model in Model::bundled_languages().map(|language| Model::bundled(language).unwrap()) {
        for count in [1, 2, 3, 5, 8, 30, 400] {
            let mut sentence = sentence(count, &strings, &mut random);
            let analysis = model.analyse(&sentence);
            assert!(analysis.log_probability.is_finite() && analysis.log_probability < 0.0);
            let visible =
                analysis.punctemes.iter().flatten().flatten().filter(|own| own.is_visible);
            assert_eq!(visible.count(), sentence.slots.iter().flatten().count());

            model.restore(&mut sentence, Restoring::default());
            let kinds = (0..=count).flat_map(|slot| sentence.kinds(slot));
            assert_eq!(rhetor::punct::marks::unmatched(kinds), 0);
        }
    }
}

#[test]
fn the_english_channel_has_learned_nunbergs_rules() {
    let model = Model::bundled("en").unwrap();
    for (from, to) in [
        ([",", ","], &[","][..]),
        ([",", "."], &["."]),
        ([",", ")"], &[")"]),
        (["^", ","], &["^"]),
        (["”", ","], &[",", "”"]),
        (["”", "."], &[".", "”"]),
    ] {
        let rules = model.rules(from);
        assert!(rules.iter().any(|rule| rule.to == to && rule.probability > 0.5), "{rules:?}");
    }
}
