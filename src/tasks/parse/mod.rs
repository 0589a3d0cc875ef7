//! Parsing: tokens, then windows through the encoder, then trees.

mod inputs;

use futures::FutureExt;

pub use inputs::{Input, Inputs, Markup, ParseRequest};

use super::{Engine, Error, Pending, SHORT_CHARS};
use crate::engine::queries::ParserWindow;
use crate::engine::{Caller, Query, metrics};
use crate::models::dmrst::{Parser, Parsing, Text, TreeBuilder};
use crate::ops::batches;
use crate::rst::Tree;
use crate::text::Outline;
use crate::text::markdown::Prose;

/// Documents are parsed together until they hold this many characters.
pub const BATCH_CHARS: usize = 100_000;

impl Engine {
    /// The tree of a text, or of any other [`Input`].
    pub fn parse(&self, input: impl Into<Input>) -> Pending<Tree> {
        let run = async |inputs, engine: &Self, caller: &Caller| {
            Ok(parse(inputs, engine, caller).await?.remove(0))
        };
        self.submit(|| self.check_inputs(Inputs::One(input.into())), run).into()
    }

    /// A tree for each input, in order, as one request.
    pub fn parse_all(&self, inputs: Inputs) -> Pending<Vec<Tree>> {
        self.submit(|| self.check_inputs(inputs), parse).into()
    }

    /// As [`Self::parse_all`] for each of a corpus's documents. They are parsed together, and fail alone.
    pub async fn parse_each(&self, documents: &[Inputs]) -> Vec<Result<Vec<Tree>, Error>> {
        let mut results = Vec::new();
        let chars = |document: &&Inputs| document.all().iter().map(Input::chars).sum();
        for batch in Vec::from_iter(batches(documents, BATCH_CHARS, chars)) {
            results.extend(self.parse_together(&batch).await);
        }
        results
    }

    /// A batch that fails is halved until the documents at fault stand alone.
    fn parse_together<'a>(
        &'a self,
        batch: &'a [&Inputs],
    ) -> futures::future::BoxFuture<'a, Vec<Result<Vec<Tree>, Error>>> {
        async move {
            if let [only] = batch {
                return vec![self.parse_all((*only).clone()).await];
            }
            let all = batch.iter().flat_map(|document| document.all().to_vec()).collect();
            let Ok(mut trees) = self.parse_all(Inputs::Batch(all)).await.map(Vec::into_iter) else {
                let (first, second) = batch.split_at(batch.len() / 2);
                let mut results = self.parse_together(first).await;
                results.extend(self.parse_together(second).await);
                return results;
            };
            batch.iter().map(|own| Ok(trees.by_ref().take(own.all().len()).collect())).collect()
        }
        .boxed()
    }

    fn check_inputs(&self, inputs: Inputs) -> Result<(Inputs, usize), Error> {
        inputs.check(self.models().parser()?, self.limits()).map(|chars| (inputs, chars))
    }
}

async fn parse(
    (inputs, chars): (Inputs, usize),
    engine: &Engine,
    caller: &Caller,
) -> Result<Vec<Tree>, Error> {
    let _room = engine.0.text_chars.take(chars).await?;
    let own = engine.clone();
    let read = move || tokenise(own.models().parser()?, &inputs).map(|read| (inputs, read));
    let (inputs, (texts, proses)) = caller.offload(chars > SHORT_CHARS, read).await??;
    let tokens = texts.iter().map(|text| text.tokens.len()).sum();

    let mut parsing = Parsing::new(engine.models().parser()?, texts);
    // A pass at a time, so that token states never pile up.
    for pass in
        batches(parsing.windows().into_iter().map(ParserWindow), caller.pass_tokens(), Query::cost)
    {
        caller.ask(pass).await?.into_iter().try_for_each(|encoded| parsing.absorb(encoded))?;
        inputs.check_edus(parsing.edus(), engine.limits())?;
    }
    let segmented = parsing.take_segmented();
    let nodes = if segmented.cost() <= caller.pass_tokens() {
        caller.ask_one(segmented).await?
    } else {
        let mut builder = caller.offload(true, move || TreeBuilder::new(&[&segmented])).await??;
        caller.drive(move |models| builder.step(models.parser()?)).await?
    };
    metrics::tokens("parsed", tokens);

    let mut trees = Vec::from_iter(parsing.finish(nodes).into_iter().map(|parsed| parsed.tree));
    for ((tree, input), prose) in trees.iter_mut().zip(inputs.all()).zip(proses) {
        match (input, prose) {
            (Input::Markdown(source), Some(prose)) => tree.move_to_source(&prose, source.clone()),
            (Input::Conllu(document), _) => tree.conllu = Some(document.clone()),
            _ => {}
        }
    }
    Ok(trees)
}

/// What the parser is to read of each input, and the prose of those in Markdown.
fn tokenise(parser: &Parser, inputs: &Inputs) -> Result<(Vec<Text>, Vec<Option<Prose>>), Error> {
    let mut tokenizer = parser.tokenizer();
    let read = |(index, input): (usize, &Input)| {
        let prose =
            if let Input::Markdown(source) = input { Some(Prose::read(source)) } else { None };
        let (parts, outline) = match (input, &prose) {
            (_, Some(prose)) => (std::slice::from_ref(&prose.text), prose.outline.clone()),
            (Input::Conllu(document), _) => (input.parts(), document.outline.clone()),
            _ => (input.parts(), Outline::default()),
        };
        let mut joined = Tree::default();
        parts.iter().for_each(|part| joined.push_edu(" ", part));
        let starts = joined.edus.iter().map(|edu| edu.start);
        let cuts = Vec::from_iter(starts.clone().chain(outline.breaks.iter().map(|own| own.byte)));
        let tokens = tokenizer.tokenise(&joined.text, &cuts)?;
        let firsts = tokens.at(starts);
        let ends = firsts.iter().skip(1).copied().chain([tokens.len()]);
        if let Some(part) = firsts.iter().zip(ends).position(|(first, end)| *first == end) {
            let content = if prose.is_some() { "markup" } else { "invisible characters" };
            let mend = format_args!("has only {content}; give some text");
            return Err(Error::invalid(&inputs.field(Some((index, part))), mend));
        }
        let given = matches!(input, Input::Edus(_)).then_some(joined.edus);
        Ok((Text { text: joined.text, tokens, given, outline }, prose))
    };
    inputs.all().iter().enumerate().map(read).collect()
}
