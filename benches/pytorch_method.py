"""The `paper` strategy in PyTorch, for prompts that end in a mark.

`plain` judges every candidate alone. `batched` judges the whole nucleus in one batch, and is the
peer that rhetor is timed against. `bounded` judges the likeliest candidate, and then in one batch
those that could still beat it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from pytorch_parser import Parser, Reading, hub_arguments
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

Mode = Literal["plain", "batched", "bounded"]
TOP_P, TOP_K, TAU, ALPHA, MAX_TOKENS = 0.75, 100, 0.1, 0.7, 30


@dataclass
class Candidate:
    token: int
    log_probability: float
    text: str

    def score(self, belief: float) -> float:
        return (1 - ALPHA) * self.log_probability + ALPHA / TAU * belief


@dataclass
class Completion:
    text: str
    tokens: int
    # The smallest lead that a chosen token had over the next best.
    closest_call: float


def ranked(logits: Tensor) -> Iterator[tuple[float, int]]:
    """Log-probabilities and tokens, likeliest first. The long tail is sorted only if reached."""
    for start, end in ((0, 2 * TOP_K), (2 * TOP_K, len(logits))):
        top = logits.float().log_softmax(-1).topk(end)
        yield from zip(top.values[start:].tolist(), top.indices[start:].tolist(), strict=True)


class Method:
    def __init__(self, model: str, parser: Parser, dtype: torch.dtype) -> None:
        self.parser = parser
        self.tokenizer = AutoTokenizer.from_pretrained(**hub_arguments(model))
        self.model = AutoModelForCausalLM.from_pretrained(**hub_arguments(model), dtype=dtype)
        self.model.to(parser.device).eval()
        self.special = set(self.tokenizer.all_special_ids)
        self.alone: dict[tuple[str, int], Reading | None] = {}

    def nucleus(self, logits: Tensor, chosen: list[int], text: str) -> list[Candidate]:
        candidates: list[Candidate] = []
        mass = 0.0
        for log_probability, token in ranked(logits):
            longer = self.tokenizer.backend_tokenizer.decode([*chosen, token]).rstrip("\ufffd")
            added = longer[len(text) :]
            if any(mark in added for mark in "\n\r\t\ufffd") or "  " in longer:
                continue
            if not text and added[:1].isalnum():
                continue
            candidates.append(Candidate(token, log_probability, longer))
            mass += math.exp(log_probability)
            if mass >= TOP_P or len(candidates) == TOP_K:
                break
        return candidates

    def judge(
        self, mode: Mode, prompt: str, split: int, label: int, candidates: list[Candidate]
    ) -> list[Reading | None]:
        texts = [prompt + candidate.text for candidate in candidates]
        if mode == "batched":
            return self.parser.read(texts, split)
        if mode == "plain":
            for text in texts:
                if (text, split) not in self.alone:
                    self.alone[text, split] = self.parser.read([text], split)[0]
            return [self.alone[text, split] for text in texts]
        first = self.parser.read(texts[:1], split)
        to_beat = candidates[0].score(first[0].probabilities[label] if first[0] else 0)
        hopeful = sum(candidate.score(1) > to_beat for candidate in candidates[1:])
        return first + (self.parser.read(texts[1 : 1 + hopeful], split) if hopeful else [])

    def complete(self, mode: Mode, prompt: str, relation: str) -> Completion:
        with torch.inference_mode():
            return self.generate(mode, prompt, relation)

    def generate(self, mode: Mode, prompt: str, relation: str) -> Completion:
        label, split = self.parser.labels.index(relation), self.parser.count(prompt)
        own = self.parser.read([prompt], 1)[0]
        prompt_edus = 1 + len(own.boundaries if own else [])
        unread, cache = self.tokenizer(prompt).input_ids, None
        chosen: list[int] = []
        text, closest = "", math.inf
        while len(chosen) < MAX_TOKENS:
            ids = torch.tensor([unread], device=self.parser.device)
            output = self.model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
            candidates = self.nucleus(output.logits[0, -1], chosen, text)
            readings = self.judge(mode, prompt, split, label, candidates)
            scores = [
                candidate.score(reading.probabilities[label] if reading else 0)
                for candidate, reading in zip(candidates, readings, strict=False)
            ]
            best = scores.index(max(scores))
            closest = min([closest] + [max(scores) - score for score in sorted(scores)[-2:-1]])
            winner, reading = candidates[best], readings[best]
            added, text = winner.text[len(text) :], winner.text
            chosen.append(winner.token)
            unread, cache = [winner.token], output.past_key_values
            if winner.token in self.special:
                break
            if reading and 1 + len(reading.boundaries) > prompt_edus + 1:
                cuts = [start for token, start in reading.boundaries if token >= split + 2]
                text = text[: cuts[0] - len(prompt)] if cuts else text
                break
            if "." in added and len(text) >= 6:
                break
        return Completion(text.rstrip(), len(chosen), closest)
