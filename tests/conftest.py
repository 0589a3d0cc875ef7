import json
import random
import subprocess
import time

import pytest
import torch
from service import BINARY, ROOT
from transformers import AutoTokenizer, XLMRobertaConfig, XLMRobertaModel

SMALL_MODEL = "--model=HuggingFaceTB/SmolLM2-135M"


def eventually(attempt, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except (AssertionError, OSError, RuntimeError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def rhetor(*arguments, text=None):
    done = subprocess.run(
        [BINARY, *map(str, arguments)], input=text, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def prose(sentences, seed=0):
    lines = (ROOT / "benches/prompts.txt").read_text().splitlines()
    chosen = random.Random(seed).choices(lines, k=sentences)
    return " ".join(f"{line}." for line in chosen)


def parse(text, *flags):
    return json.loads(rhetor("parse", "--precision=f32", *flags, text=text))


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A small random XLM-R with the real tokenizer."""
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    config = XLMRobertaConfig(
        vocab_size=250002,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=48,
        max_position_embeddings=514,
        type_vocab_size=1,
        initializer_range=0.2,
    )
    XLMRobertaModel(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base").save_pretrained(folder)
    return folder
