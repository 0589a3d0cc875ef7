"""Checks a CUDA build against its own CPU path, and times it beside the PyTorch peer on the GPU.

It needs no network. The models are random, in the shapes of BLOOM 1.7B and XLM-R base, and are made
so that every completion by `paper` takes the same number of steps and candidates.
"""

import argparse
import json
import re
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from completion import complete, pytorch_twin
from load import completions, rate
from prompts import PROMPTS, RELATIONS, read_prompts
from pytorch_method import MAX_TOKENS, TOP_K
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from service import BINARY, ROOT, Service
from transformers import AutoModel, AutoModelForCausalLM, BloomConfig, XLMRobertaConfig

CLIENTS = 64
Answers = dict[str, list[Any]]


def save(model: Any, tokenizer: Path, folder: Path) -> Path:
    model.save_pretrained(folder)
    for file in tokenizer.glob("tokenizer*.json"):
        shutil.copy(file, folder)
    return folder


def random_encoder(tokenizer: Path, folder: Path, is_small: bool) -> Path:
    config = XLMRobertaConfig(
        vocab_size=250_002,
        max_position_embeddings=514,
        type_vocab_size=1,
        layer_norm_eps=1e-5,
        num_hidden_layers=1 if is_small else 12,
    )
    return save(AutoModel.from_config(config), tokenizer, folder)


def random_model(tokenizer: Path, folder: Path, is_small: bool) -> Path:
    """Only plain words can be among its likeliest tokens, so no text ends at a full stop."""
    width, layers = (64, 2) if is_small else (2048, 24)
    config = BloomConfig(vocab_size=250_880, hidden_size=width, n_layer=layers, n_head=16)
    model, is_word = AutoModelForCausalLM.from_config(config), torch.zeros(config.vocab_size, 1)
    vocabulary = json.loads((tokenizer / "tokenizer.json").read_text("utf-8"))["model"]["vocab"]
    is_word[[id for token, id in vocabulary.items() if re.fullmatch("Ġ[a-z]{3,}", token)]] = 1
    with torch.no_grad():
        # Small weights make the distribution flat, so that the nucleus is always full.
        model.get_input_embeddings().weight *= 0.01 + 0.1 * is_word
    # A tied model favours the token that it has just read; this makes it shun that one instead.
    model.transformer.ln_f.weight.data.neg_()
    return save(model.to(torch.bfloat16), tokenizer, folder)


def unsegmenting_parser(path: Path) -> Path:
    """The bundled parser, but for a segmenter that never ends a text."""
    bundled = ROOT / "weights/parser.safetensors"
    weights = load_file(bundled) | {"segmenter.linear.bias": torch.tensor([100.0, -100.0])}
    with safe_open(bundled, "pt") as file:
        save_file(weights, path, file.metadata())
    return path


def answers(service: Service, prompts: list[str]) -> Answers:
    def texts(strategy: str, **more: int) -> list[str]:
        body = {"prompt": prompts[0], "relation": RELATIONS[:2], "strategy": strategy, "top_k": 8}
        return [choice["text"] for choice in service.json("/complete", body | more)["choices"]]

    sentences = [prompt.rstrip(",") + "." for prompt in prompts]
    pairs = [{"edus": [prompt, "because it rained."]} for prompt in prompts]
    trees = [service.json("/parse", {"edus": sentences})]
    trees += service.json("/parse", {"texts": 2 * ["\n\n".join(sentences * 2)]})["results"]
    restored = service.json("/punctuation/restore", {"language": "en", "words": prompts[0].split()})
    return {
        "pairs": [service.json("/parse", pair)["nodes"][0]["probability"] for pair in pairs],
        "nodes": [(n["left"], n["right"], n["relation"]) for tree in trees for n in tree["nodes"]],
        "texts": [*texts("paper", max_tokens=6), *texts("search", max_tokens=2), restored["text"]],
    }


def agrees(name: str, ours: Answers, cpu: Answers, exact: bool) -> bool:
    gap = max(abs(a - b) for a, b in zip(ours["pairs"], cpu["pairs"], strict=True))
    print(f"{name} against the CPU's kernels in f32: pair probabilities within {gap:.1e}")
    for kind in ("nodes", "texts"):
        print(
            f"  {sum(item in ours[kind] for item in cpu[kind])} of {len(cpu[kind])} {kind} the same"
        )
    if not exact:
        return bool(gap < 0.05)
    return bool(gap < 1e-3 and all(ours[kind] == cpu[kind] for kind in ("nodes", "texts")))


def report_times(service: Service, prompts: list[str], count: int, clients: int) -> bool:
    """Returns whether both sides did the same, fixed work."""
    method, cases = pytorch_twin(service, torch.bfloat16), [(p, RELATIONS[0]) for p in prompts]
    steps = {method.complete("batched", *cases[-1]).tokens}
    usage = complete(service, *cases[-1])["usage"]
    started = time.perf_counter()
    steps |= {method.complete("batched", *case).tokens for case in cases[:count]}
    theirs = count / (time.perf_counter() - started)
    # A number of its own keeps each client's text, and so its work, apart from the others'.
    bodies = [
        body | {"strategy": "paper", "prompt": f"Item {number}: {body['prompt']}"}
        for number, body in enumerate(completions(prompts))
    ]
    one = rate(
        service, [{"prompt": p, "relation": r, "strategy": "paper"} for p, r in cases[:count]], 1
    )
    many = rate(service, bodies[:clients], clients)
    print(f"{MAX_TOKENS} steps of {TOP_K} candidates; rhetor judged {usage['candidates_scored']}")
    print("| Completions a second | Rate | Gain |\n|---|--:|--:|")
    for name, own in [("PyTorch peer", theirs), ("rhetor", one), (f"{clients} clients", many)]:
        print(f"| {name} | {own:.2f} | {own / theirs:.1f}x |")
    is_full = usage["candidates_scored"] >= 0.9 * MAX_TOKENS * TOP_K
    return bool(steps | {usage["completion_tokens"]} == {MAX_TOKENS} and is_full)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for role, name in [("encoder", "xlm-roberta-base"), ("model", "SmolLM2")]:
        about = f"a folder with the tokenizer*.json of {name}"
        parser.add_argument(f"--{role}-tokenizer", type=Path, required=True, help=about)
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--rehearse", action="store_true", help="the GPU's code, small, on the CPU")
    options, prompts = parser.parse_args(), read_prompts(PROMPTS)
    small = options.rehearse
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        models = [
            f"--encoder={random_encoder(options.encoder_tokenizer, Path(scratch, 'e'), small)}",
            f"--model={random_model(options.model_tokenizer, Path(scratch, 'm'), small)}",
        ]
        fixed = f"--parser={unsegmenting_parser(Path(scratch, 'parser.safetensors'))}"
        device = ["--device=cpu", "--kernels=candle"] if small else ["--device=cuda"]

        def start(*flags: str) -> Service:
            return Service(*models, *flags, binary=options.binary)

        with start("--device=cpu", "--precision=f32") as service:
            cpu = answers(service, prompts)
        with start(*device, "--precision=f32") as service:
            passed = agrees("f32", answers(service, prompts), cpu, exact=True)
        with start(*device) as service:
            passed &= small or service.json("/info")["precision"] == "bf16"
            passed &= agrees("The default precision", answers(service, prompts), cpu, exact=False)
        with start(*device, fixed) as service:
            passed &= report_times(service, prompts, *((1, 2) if small else (3, CLIENTS)))
    print("passed" if passed else "FAILED")
    raise SystemExit(0 if passed else 1)


if __name__ == "__main__":
    main()
