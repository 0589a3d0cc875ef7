"""The shapes of settings, options and answers. Their fields are those of the HTTP API."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

Place = str | os.PathLike[str]


class Settings(TypedDict, total=False):
    encoder: Place
    openings: Place
    ranker: Place
    punctuation: Sequence[Place]
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["int8", "bf16", "f32"]
    kernels: Literal["avx512", "avx2", "portable", "cuda", "candle"]
    threads: int
    limits: Mapping[str, int]


class ComposeOptions(TypedDict, total=False):
    context: str
    max_tokens: int
    temperature: float
    seed: int


class CompleteOptions(ComposeOptions, total=False):
    strategy: Literal["search", "sample", "paper"]
    openings: Sequence[str]
    top_p: float
    top_k: int
    tau: float
    alpha: float
    n: int
    trace: bool


class Plan(TypedDict, total=False):
    relation: str
    left: "Plan"
    right: "Plan"
    text: str


class Move(TypedDict, total=False):
    phrase: str | int
    before: str | int
    after: str | int


class Relation(Protocol):
    name: str
    nuclearity: Literal["NN", "NS", "SN"]
    senses: list[str]
    names: list[str]
    steerable: bool
    needs_prompt: bool
    meaning: str | None
    example: list[str] | None
    f1: float | None


class Usage(Protocol):
    prompt_tokens: int
    completion_tokens: int
    candidates_scored: int


class Choice(Protocol):
    relation: str | None
    text: str
    opening: str | None
    satisfied: bool | None
    parsed_as: str | None
    probability: float
    finish_reason: str
    trace: list[Any]
    """Only if it was asked for."""


class Completion(Protocol):
    choices: list[Choice]
    usage: Usage
    seed: int
    """Only if it sampled."""


class Leaf(Protocol):
    text: str
    start: int
    end: int


class ComposedNode(Protocol):
    left: list[int]
    right: list[int]
    relation: str
    probability: float
    satisfied: bool
    parsed_as: str | None


class Passage(Protocol):
    text: str
    edus: list[Leaf]
    nodes: list[ComposedNode]
    usage: Usage
    seed: int
    """Only if it sampled."""


class Rephrased(Protocol):
    text: str


class Restored(Protocol):
    text: str
    words: list[str]
    slots: list[list[str]]


class Analysed(Protocol):
    words: list[str]
    slots: list[list[str]]
    underlying: str
    phrases: list[Any]
    rewrites: list[Any]
    unexplained: list[int]
    log_probability: float
