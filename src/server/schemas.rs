//! Schemas for the types of the lower layers, which know nothing of OpenAPI.

#![expect(dead_code, reason = "these structs only describe others")]

use std::borrow::Cow;

use serde::Serialize;
use strum::VariantArray;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

use crate::decode::{self, FinishReason};
use crate::ops::{Kernels, Precision};
use crate::rst::Nuclearity;
use crate::rst::write::{Format, JsonEdu, JsonJoin, JsonNode, JsonSignal, JsonTree, Labels};

macro_rules! enumerations {
    ($($name:ident $(: $description:literal)?),* $(,)?) => {$(
        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                let values = Self::VARIANTS.iter().map(|value| serde_json::json!(value));
                let schema = ObjectBuilder::new().schema_type(Type::String).enum_values(Some(values));
                schema$(.description(Some($description)))?.into()
            }
        }

        impl ToSchema for $name {}
    )*};
}

enumerations! {
    FinishReason,
    Format,
    Kernels,
    Labels: "What names a relation, in a format that has room for only one name.",
    Nuclearity,
    Precision: "The format of large matrix products, and on a GPU of the caches too. All else is `f32`.",
}

/// Gives each struct on the left the schema of the one on the right, which must have its fields.
macro_rules! described {
    ($($real:path => $name:ident { $($field:ident),* })*) => {$(
        const _: fn($real) -> $name = |$real { $($field),* }| $name { $($field),* };

        impl PartialSchema for $real {
            fn schema() -> RefOr<Schema> {
                $name::schema()
            }
        }

        impl ToSchema for $real {
            fn name() -> Cow<'static, str> {
                $name::name()
            }

            fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
                $name::schemas(schemas);
            }
        }
    )*};
}

described! {
    JsonTree => Tree { edus, nodes }
    JsonEdu => Edu { text, start, end }
    JsonNode => Node { join, sense, signals }
    JsonSignal => Signal { start, end }
    JsonJoin => Join { left, right, relation, probability }
    decode::Step => Step { chosen, candidates }
    decode::Candidate => Candidate { text, log_probability, probability }
}

#[derive(ToSchema)]
struct Tree {
    /// They cover all the text that is not white space, once.
    edus: Vec<JsonEdu>,
    /// Root first and depth first. One EDU gives none.
    nodes: Vec<JsonNode>,
}

#[derive(ToSchema)]
struct Edu {
    #[schema(example = "We stayed in,")]
    text: String,
    /// In Unicode code points of the caller's text.
    start: usize,
    /// Exclusive.
    #[schema(example = 13)]
    end: usize,
}

#[derive(Serialize, ToSchema)]
struct Node {
    #[serde(flatten)]
    join: JsonJoin,
    /// A finer relation, inside the class of `relation`. Null where the parser knows none there.
    #[schema(example = "causal-cause", required)]
    sense: Option<String>,
    /// The words that mark the relation, in order. An unmarked relation has none.
    signals: Vec<JsonSignal>,
}

#[derive(ToSchema)]
struct Signal {
    /// In Unicode code points of the caller's text.
    #[schema(example = 14)]
    start: usize,
    /// Exclusive.
    #[schema(example = 21)]
    end: usize,
}

#[derive(ToSchema)]
struct Join {
    /// The first and last EDU of the left child.
    #[schema(min_items = 2, max_items = 2, example = json!([0, 0]))]
    left: [usize; 2],
    #[schema(min_items = 2, max_items = 2, example = json!([1, 1]))]
    right: [usize; 2],
    #[schema(example = "Cause_NS")]
    relation: String,
    #[schema(example = 0.98)]
    probability: f32,
}

/// An opening or a token of a completion, and the others that were weighed in its place.
#[derive(ToSchema)]
struct Step {
    /// The place of the chosen one among the candidates.
    chosen: usize,
    /// Likeliest first.
    candidates: Vec<decode::Candidate>,
}

#[derive(ToSchema)]
struct Candidate {
    /// What it adds to the text.
    #[schema(example = " but")]
    text: String,
    /// The language model's.
    #[schema(example = -1.9)]
    log_probability: f32,
    /// The parser's probability of the relation with it; null if the parser was not asked.
    #[schema(required, example = 0.71)]
    probability: Option<f32>,
}
