"""Each family of language models against transformers, on random weights that transformers saved.

RHETOR_TEST_LARGE=1 adds BLOOM at the shape of the paper's 1.7B model, which needs 16 GB.
"""

import json
import os

import pytest
import torch
from conftest import rhetor
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM

PROMPT = "The ferry left the harbour an hour late, and nobody (not even Tom) knew why,"
SMALL = {"hidden_size": 48, "num_hidden_layers": 2, "initializer_range": 0.2}
ROTARY = SMALL | {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 56}
LLAMA_3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA_3 |= {"original_max_position_embeddings": 64, "rope_theta": 500.0}
FAMILIES = {
    "bloom": ("bloom", SMALL | {"n_head": 6}),
    "qwen2": ("qwen2", ROTARY | {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", ROTARY | {"head_dim": 80}),
    "llama3": ("llama", ROTARY | {"rope_parameters": LLAMA_3}),
}
if os.environ.get("RHETOR_TEST_LARGE"):
    shape = {"hidden_size": 2048, "n_layer": 24, "n_head": 16, "vocab_size": 250880}
    FAMILIES["bloom-1b7"] = ("bloom", shape)


def byte_tokenizer():
    """Words are split as BLOOM's are, by a pattern with one class inside another."""
    tokenizer = Tokenizer(models.BPE())
    words = pre_tokenizers.Split(Regex(r" ?[^(\s|[.,!?…。，、।۔،])]+"), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.train_from_iterator([PROMPT], trainers.BpeTrainer(vocab_size=80))
    return tokenizer


def in_older_spelling(config):
    """As the models on the hub have it, which predate transformers 5."""
    if rope := config.pop("rope_parameters", None):
        config["rope_theta"] = rope.pop("rope_theta")
        config["rope_scaling"] = rope if rope["rope_type"] != "default" else None
    if config["model_type"] == "bloom":
        config["n_embed"] = config.pop("hidden_size")
        config["num_attention_heads"] = config.pop("n_head")
    return config


@pytest.mark.parametrize("family", FAMILIES)
def test_every_step_has_the_log_probabilities_that_transformers_gives(family, tmp_path):
    kind, fields = FAMILIES[family]
    tokenizer, is_small = byte_tokenizer(), "vocab_size" not in fields
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **{"vocab_size": tokenizer.get_vocab_size()} | fields)
    config.eos_token_id = config.bos_token_id = None
    model = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter += 0.2 * torch.randn_like(parameter)
    # Tokens that the tokenizer lacks have no text to be told apart by, so they are made unlikely.
    model.get_output_embeddings().weight[tokenizer.get_vocab_size() :] *= 0.01
    model.save_pretrained(tmp_path, max_shard_size="40KB" if is_small else "3GB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    ids = {tokenizer.decode([token]): token for token in range(tokenizer.get_vocab_size())}

    def check(kernels):
        flags = ["--strategy=paper", "--top-k=8", "--top-p=1", "--max-tokens=4", "--precision=f32"]
        reply = rhetor("complete", PROMPT, "--trace", f"--model={tmp_path}", *flags, *kernels)
        read, steps = tokenizer.encode(PROMPT).ids, json.loads(reply)["choices"][0]["trace"]
        assert len(steps) > 1
        for step in steps:
            expected = model(torch.tensor([read])).logits[0, -1].log_softmax(0)
            for candidate in step["candidates"]:
                assert abs(candidate["log_probability"] - expected[ids[candidate["text"]]]) < 1e-3
            read.append(ids[step["candidates"][step["chosen"]]["text"]])

    check([])
    if is_small:
        stored = tmp_path / "config.json"
        stored.write_text(json.dumps(in_older_spelling(json.loads(stored.read_text()))))
        check(["--kernels=candle"])
