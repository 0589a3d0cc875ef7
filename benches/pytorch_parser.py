"""A parser of the bundled architecture in PyTorch and transformers, for texts of one window."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

ADAPTED = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "mix": ["attention.output.dense"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
}


def hub_arguments(spec: str) -> dict[str, Any]:
    name, _, revision = spec.partition("@")
    return {"pretrained_model_name_or_path": name, "revision": revision or "main"}


def read_file(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    with safe_open(path, "pt") as file:
        config = json.loads(file.metadata()["rhetor.parser"])["parser"]
        stored = {name: file.get_tensor(name) for name in list(file.keys())}
    weights = {
        name: (tensor.float() - 128) * stored[f"{name}.scale"]
        if tensor.dtype == torch.uint8
        else tensor
        for name, tensor in stored.items()
        if not name.endswith(".scale")
    }
    return config, weights


@dataclass
class Reading:
    probabilities: list[float]
    # The token and the character at which each EDU but the first starts.
    boundaries: list[tuple[int, int]]


class Parser:
    def __init__(self, path: Path, encoder: str | None, dtype: torch.dtype, device: str) -> None:
        config, weights = read_file(path)
        source = hub_arguments(encoder or config["architecture"]["encoder"])
        self.labels: list[str] = config["labels"]
        self.longest = config["architecture"]["windows"]["stride"]
        self.tokenizer = AutoTokenizer.from_pretrained(**source)
        self.encoder = AutoModel.from_pretrained(**source, add_pooling_layer=False).eval()
        self.encoder.requires_grad_(False)
        for index, layer in enumerate(self.encoder.encoder.layer):
            for name, parts in ADAPTED.items():
                prefix = f"adapter.{index}.{name}"
                change = weights[f"{prefix}.up"].T @ weights[f"{prefix}.down"]
                for part, share in zip(parts, change.chunk(len(parts)), strict=True):
                    layer.get_submodule(part).weight += share
        # Inside one paragraph every token gets the first mark.
        self.encoder.embeddings.token_type_embeddings.weight += weights["paragraph_marks"][0]
        self.encoder.to(device, dtype)

        width, prefix = self.encoder.config.hidden_size, "encoder.doc_gru_enc."
        self.gru = nn.GRU(width, width // 2, 2, batch_first=True, bidirectional=True)
        self.gru.load_state_dict({name: weights[prefix + name] for name in self.gru.state_dict()})
        self.gru.to(device, dtype).flatten_parameters()
        self.weights = {name: tensor.to(device, dtype) for name, tensor in weights.items()}
        self.device = device

    def count(self, text: str) -> int:
        return len(self.tokenizer(text, add_special_tokens=False).input_ids)

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def read(self, texts: list[str], split: int) -> list[Reading | None]:
        """Each text as two EDUs, the first of `split` tokens; None where it has no more."""
        batch = self.tokenizer(texts, padding=True, return_offsets_mapping=True)
        ids, mask = (
            torch.tensor(batch[key], device=self.device) for key in ("input_ids", "attention_mask")
        )
        if ids.shape[1] - 2 > self.longest:
            raise ValueError("the text is longer than one window")
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        norm = [self.weights[f"encoder.layer_norm.{part}"] for part in ("weight", "bias")]
        # Only the encoder sees <s> and </s>.
        states, mask = F.layer_norm(states[:, 1:-1], states.shape[-1:], *norm), mask[:, 2:]
        lengths = mask.sum(1)
        probabilities = self.label(states, mask, split).float().softmax(-1).tolist()
        votes = self.linear("segmenter.linear", states[:, :-1])
        votes += self.linear("segmenter.linear_start", states[:, 1:])
        breaks = (votes[..., 1] > votes[..., 0]).tolist()

        readings: list[Reading | None] = []
        for row, length in enumerate(lengths.tolist()):
            offsets = batch["offset_mapping"][row][1:]
            boundaries = [
                (token, offsets[token][0])
                for token in range(1, length)
                if breaks[row][token - 1] and offsets[token][0] >= offsets[token - 1][1]
            ]
            readings.append(Reading(probabilities[row], boundaries) if length > split else None)
        return readings

    def label(self, states: Tensor, mask: Tensor, split: int) -> Tensor:
        rows, lasts = torch.arange(len(states), device=self.device), mask.sum(1) - 1
        right = mask[:, split:, None].to(states.dtype)
        means = [
            states[:, :split].mean(1),
            (states[:, split:] * right).sum(1) / right.sum(1).clamp(min=1),
        ]
        first = torch.stack([states[:, 0], states[rows, lasts.clamp(max=split)]], 1)
        last = torch.stack([states[rows, lasts.clamp(max=split - 1)], states[rows, lasts]], 1)
        context = self.gru(torch.stack(means, 1))[0]
        vectors = self.linear("encoder.reduce_dim_layer", torch.cat([context, first, last], -1))
        # A side of one EDU is its own mean, first and last.
        vectors = vectors.repeat(1, 1, 3)
        left = F.elu(self.linear("getlabel.labelspace_left", vectors[:, 0]))
        right = F.elu(self.linear("getlabel.labelspace_right", vectors[:, 1]))
        form = self.weights["getlabel.weight_bilateral.weight"]
        joint = F.linear(right, form.flatten(0, 1)).unflatten(1, form.shape[:2]) * left[:, None]
        return (
            joint.sum(-1)
            + self.weights["getlabel.weight_bilateral.bias"]
            + self.linear("getlabel.weight_left", left)
            + self.linear("getlabel.weight_right", right)
        )
