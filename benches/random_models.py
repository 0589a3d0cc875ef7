"""Models with random weights, for checks and timings on a machine with no network."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from service import ROOT
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, XLMRobertaConfig

Shape = dict[str, Any]


def save(model: Any, tokenizer: Path, folder: Path) -> Path:
    model.save_pretrained(folder)
    for file in tokenizer.glob("tokenizer*.json"):
        shutil.copy(file, folder)
    return folder


def random_encoder(tokenizer: Path, folder: Path, layers: int) -> Path:
    config = XLMRobertaConfig(
        vocab_size=250_002,
        max_position_embeddings=514,
        type_vocab_size=1,
        layer_norm_eps=1e-5,
        num_hidden_layers=layers,
    )
    return save(AutoModel.from_config(config), tokenizer, folder)


def decoder(shape: Shape) -> Any:
    config = AutoConfig.for_model(**{"vocab_size": 49_152, "tie_word_embeddings": True} | shape)
    return AutoModelForCausalLM.from_config(config).requires_grad_(False)


def sharp_model(tokenizer: Path, folder: Path, shape: Shape) -> Path:
    """Its weights are large and its biases not zero, so that a fault in any layer shows."""
    model = decoder(shape | {"initializer_range": 0.06})
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    return save(model.to(torch.bfloat16), tokenizer, folder)


def endless_model(tokenizer: Path, folder: Path, shape: Shape) -> Path:
    """Only plain words can be among its likeliest tokens, so no text ends at a full stop."""
    model = decoder(shape)
    is_word = torch.zeros(model.config.vocab_size, 1)
    vocabulary = json.loads((tokenizer / "tokenizer.json").read_text("utf-8"))["model"]["vocab"]
    is_word[[id for token, id in vocabulary.items() if re.fullmatch("Ġ[a-z]{3,}", token)]] = 1
    # Small weights make the distribution flat, so that the nucleus is always full.
    model.get_input_embeddings().weight *= 0.01 + 0.1 * is_word
    # A tied model favours the token that it has just read; this makes it shun that one instead.
    body = model.base_model
    (body.ln_f if shape["model_type"] == "bloom" else body.norm).weight.neg_()
    return save(model.to(torch.bfloat16), tokenizer, folder)


def unsegmenting_parser(path: Path) -> Path:
    """The bundled parser, but for a segmenter that never ends a text."""
    bundled = ROOT / "weights/parser.safetensors"
    weights = load_file(bundled) | {"segmenter.linear.bias": torch.tensor([100.0, -100.0])}
    with safe_open(bundled, "pt") as file:
        save_file(weights, path, file.metadata())
    return path
