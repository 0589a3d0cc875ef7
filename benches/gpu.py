"""Checks a CUDA build against its own CPU path and times it beside the PyTorch peer on the GPU.

It needs no network: the models have the default shapes and random weights. `--models` is a folder
with `encoder/` and `model/`, each holding the default model's config.json and tokenizer*.json.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from completion import complete, disagreements, report_times
from prompts import RELATIONS, read_prompts
from service import BINARY, ROOT, Service
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM


def random_model(description: Path, loader: Any, folder: Path) -> str:
    torch.manual_seed(0)
    loader.from_config(AutoConfig.from_pretrained(description)).save_pretrained(folder)
    for file in description.glob("tokenizer*.json"):
        shutil.copy(file, folder)
    return str(folder)


def answers(service: Service, prompts: list[str]) -> dict[str, list[Any]]:
    sentences = [prompt.rstrip(",") + "." for prompt in prompts]
    pairs = [{"edus": [prompt, "because it rained."]} for prompt in prompts]
    trees = [
        service.json("/parse", {"text": "\n\n".join(sentences * 3)}),
        service.json("/parse", {"edus": sentences}),
    ]
    return {
        "pairs": [service.json("/parse", pair)["nodes"][0]["probability"] for pair in pairs],
        "nodes": [(n["left"], n["right"], n["relation"]) for tree in trees for n in tree["nodes"]],
        "completions": [
            choice["text"]
            for prompt in prompts[:2]
            for choice in complete(service, prompt, RELATIONS)["choices"]
        ],
    }


def compare(name: str, ours: dict[str, list[Any]], cpu: dict[str, list[Any]], exact: bool) -> bool:
    gap = max(abs(a - b) for a, b in zip(ours["pairs"], cpu["pairs"], strict=True))
    print(f"{name} against CPU f32: pair probabilities within {gap:.1e}")
    for kind in ("nodes", "completions"):
        same = sum(item in ours[kind] for item in cpu[kind])
        print(f"  {same} of {len(cpu[kind])} {kind} the same")
    if not exact:
        return bool(gap < 0.05)
    return bool(gap < 1e-3 and all(ours[kind] == cpu[kind] for kind in ("nodes", "completions")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--binary", type=Path, default=BINARY)
    options = parser.parse_args()
    prompts = read_prompts(ROOT / "benches/prompts.txt")
    with tempfile.TemporaryDirectory() as scratch:
        encoder = random_model(options.models / "encoder", AutoModel, Path(scratch, "encoder"))
        model = random_model(options.models / "model", AutoModelForCausalLM, Path(scratch, "model"))

        def start(*flags: str) -> Service:
            return Service("--encoder", encoder, "--model", model, *flags, binary=options.binary)

        with start("--device=cpu", "--precision=f32") as service:
            cpu = answers(service, prompts)
        with start("--device=cuda", "--precision=f32") as service:
            passed = compare("CUDA f32", answers(service, prompts), cpu, exact=True)
            passed &= disagreements(service, prompts[:1]) == 0
        with start() as service:
            info = service.json("/info")
            passed &= (info["device"], info["precision"]) == ("cuda", "bf16")
            passed &= compare("CUDA bf16", answers(service, prompts), cpu, exact=False)
            report_times(service, prompts[:3], clients=21)
            text = "\n\n".join(prompts * 100)
            seconds = service.seconds("/parse", {"text": text})
            print(f"Parsing: {len(text.split()) / seconds:.0f} words a second")
    print("passed" if passed else "FAILED")
    raise SystemExit(0 if passed else 1)


if __name__ == "__main__":
    main()
