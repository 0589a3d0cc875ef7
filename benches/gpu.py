"""Checks a CUDA build against its own CPU path, and times it beside the PyTorch peer on the GPU.

It needs no network. The models are random, and those that are timed are made so that every
completion by `paper` takes the same number of steps and candidates.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from completion import complete, pytorch_twin
from load import completions, prose, rate
from prompts import PROMPTS, RELATIONS, read_prompts
from pytorch_method import MAX_TOKENS, TOP_K
from random_models import Shape, endless_model, random_encoder, sharp_model, unsegmenting_parser
from service import BINARY, Service


def llama(width: int, inner: int, layers: int, heads: int, shared: int, **more: Any) -> Shape:
    return {
        "model_type": "llama",
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": shared,
    } | more


def bloom(width: int, layers: int, heads: int, **more: Any) -> Shape:
    return {"model_type": "bloom", "hidden_size": width, "n_layer": layers, "n_head": heads} | more


# Each family, and each size of head that has a kernel of its own or only part of one.
CHECKED = [
    bloom(384, 2, 3),
    llama(384, 512, 2, 6, 2),
    llama(320, 512, 2, 4, 1, model_type="qwen2"),
    llama(256, 512, 2, 2, 1, model_type="qwen3", head_dim=256),
]
TIMED = {
    "BLOOM 1.7B": bloom(2048, 24, 16, vocab_size=250_880),
    "SmolLM2-360M": llama(960, 2560, 32, 15, 5),
}
Answers = dict[str, Any]


def answers(service: Service, prompts: list[str]) -> Answers:
    def choices(prompt: str, strategy: str, **more: Any) -> list[Any]:
        body = {"prompt": prompt, "relation": RELATIONS[:2], "strategy": strategy, "top_k": 8}
        return list(service.json("/complete", body | more)["choices"])

    sentences = [prompt.rstrip(",") + "." for prompt in prompts]
    pairs = [{"edus": [prompt, "because it rained."]} for prompt in prompts]
    trees = [service.json("/parse", {"edus": sentences})]
    trees += service.json("/parse", {"texts": 2 * ["\n\n".join(sentences * 2)]})["results"]
    restored = service.json("/punctuation/restore", {"language": "en", "words": prompts[0].split()})
    written = choices(prompts[0], "paper", max_tokens=6, trace=True)
    written += choices(f"{prose(prompts, 200)} {prompts[1]}", "paper", max_tokens=3, trace=True)
    tokens: dict[tuple[str, str], float] = {}
    for number, choice in enumerate(written):
        path = str(number)
        for step in choice["trace"]:
            tokens |= {(path, own["text"]): own["log_probability"] for own in step["candidates"]}
            path += step["candidates"][step["chosen"]]["text"]
    written += choices(prompts[0], "search", max_tokens=2)
    return {
        "pairs": [service.json("/parse", pair)["nodes"][0]["probability"] for pair in pairs],
        "tokens": tokens,
        "nodes": [(n["left"], n["right"], n["relation"]) for tree in trees for n in tree["nodes"]],
        "texts": [*(choice["text"] for choice in written), restored["text"]],
    }


def agrees(name: str, ours: Answers, cpu: Answers, exact: bool) -> bool:
    pairs = max(abs(a - b) for a, b in zip(ours["pairs"], cpu["pairs"], strict=True))
    shared = ours["tokens"].keys() & cpu["tokens"].keys()
    tokens = max(abs(ours["tokens"][key] - cpu["tokens"][key]) for key in shared)
    same = {kind: sum(item in ours[kind] for item in cpu[kind]) for kind in ("nodes", "texts")}
    print(
        f"{name}: pairs within {pairs:.1e}, {len(shared)} log-probabilities within {tokens:.1e};",
        ", ".join(f"{count} of {len(cpu[kind])} {kind} the same" for kind, count in same.items()),
        flush=True,
    )
    if not exact:
        return bool(pairs < 0.05 and tokens < 0.1)
    return bool(max(pairs, tokens) < 1e-3 and all(ours[kind] == cpu[kind] for kind in same))


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path
    prompts: list[str]

    def start(self, *flags: str) -> Service:
        return Service(f"--encoder={self.folder / 'encoder'}", *flags, binary=self.options.binary)

    def device(self, kernels: str) -> list[str]:
        name, own = ("cpu", "candle") if self.options.rehearse else ("cuda", kernels)
        return [f"--device={name}", f"--kernels={own}"]

    def check(self, shape: Shape) -> bool:
        family = shape["model_type"]
        model = f"--model={sharp_model(self.options.model_tokenizer, self.folder / family, shape)}"
        with self.start(model, "--device=cpu", "--precision=f32") as service:
            cpu = answers(service, self.prompts)
        passed = True
        for flags in (["--precision=f32"], []):
            with self.start(model, *self.device("cuda"), *flags) as service:
                precision = service.json("/info")["precision"]
                passed &= bool(flags) or self.options.rehearse or precision == "bf16"
                ours = answers(service, self.prompts)
                passed &= agrees(f"{family}, {precision}", ours, cpu, exact=bool(flags))
        return passed

    def time(self, name: str, shape: Shape) -> bool:
        """Returns whether both sides did the same, fixed work."""
        model = endless_model(self.options.model_tokenizer, self.folder / name, shape)
        flags = [f"--model={model}", f"--parser={unsegmenting_parser(self.folder / 'fixed')}"]
        print(f"| {name}, a second | Rate |\n|---|--:|")
        for kernels in self.options.kernels:
            free = self.free_gigabytes()
            with self.start(*flags, *self.device(kernels)) as service:
                usage = complete(service, self.prompts[-1], RELATIONS[0])["usage"]
                for work, own in self.rates(service).items():
                    print(f"| {kernels}: {work} | {own:,.2f} |", flush=True)
                # The driver's pool keeps all that was ever in use.
                used = free - self.free_gigabytes()
                print(
                    f"| {kernels}: ready in {service.ready_seconds:.1f} s; peak GB | {used:.1f} |"
                )
                if kernels == self.options.kernels[-1]:
                    steps = self.time_peer(service)
        is_full = usage["candidates_scored"] >= 0.9 * MAX_TOKENS * TOP_K
        return bool(steps | {usage["completion_tokens"]} == {MAX_TOKENS} and is_full)

    def free_gigabytes(self) -> float:
        return 0.0 if self.options.rehearse else torch.cuda.mem_get_info()[0] / 1e9

    def rates(self, service: Service) -> dict[str, float]:
        few, many, words = (1, 2, 100) if self.options.rehearse else (3, 64, 20_000)
        # A number of its own keeps each client's text, and so its work, apart from the others'.
        bodies = [
            body | {"prompt": f"Item {number}: {body['prompt']}"}
            for number, body in enumerate(completions(self.prompts))
        ]
        rates = {}
        for strategy in ("paper", "search"):
            own = [body | {"strategy": strategy} for body in bodies]
            rates[strategy] = rate(service, own[-few:], 1)
            rates[f"{strategy}, {many} clients"] = rate(service, own[:many], many)
        before = [prose(self.prompts, 500, seed) for seed in range(many)]
        long = [body | {"context": text} for body, text in zip(bodies, before, strict=False)]
        rates[f"search after 500 words, {many} clients"] = rate(service, long, many)
        for size in (15, words):
            # A random encoder finds no sensible EDUs, so they are given.
            texts = [prose(self.prompts, size, seed).replace(" and", "|and") for seed in range(5)]
            edus = [text.replace(". ", ".|").split("|") for text in texts]
            times = [service.seconds("/parse", {"edus": own}) for own in edus]
            count = statistics.mean(len(" ".join(own).split()) for own in edus)
            rates[f"parsed words, {size:,} at a time"] = count / statistics.median(times)
        return rates

    def time_peer(self, service: Service) -> set[int]:
        """Returns the numbers of steps that its completions took."""
        method = pytorch_twin(service, torch.bfloat16)
        prompts = self.prompts[: 1 if self.options.rehearse else 3]
        steps = {method.complete("batched", self.prompts[-1], RELATIONS[0]).tokens}
        started = time.perf_counter()
        steps |= {method.complete("batched", prompt, RELATIONS[0]).tokens for prompt in prompts}
        print(f"| PyTorch peer: paper | {len(prompts) / (time.perf_counter() - started):.2f} |")
        return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for role, name in [("encoder", "xlm-roberta-base"), ("model", "SmolLM2")]:
        about = f"a folder with the tokenizer*.json of {name}"
        parser.add_argument(f"--{role}-tokenizer", type=Path, required=True, help=about)
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("--kernels", nargs="+", default=["cuda"], help="to time: cuda, candle")
    parser.add_argument("--only", choices=["check", "time"])
    parser.add_argument("--rehearse", action="store_true", help="plain candle, small, on the CPU")
    options = parser.parse_args()
    small = options.rehearse
    torch.manual_seed(0)
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch), read_prompts(PROMPTS))
        random_encoder(options.encoder_tokenizer, bench.folder / "encoder", 1 if small else 12)
        for shape in CHECKED if options.only != "time" else []:
            passed &= bench.check(shape)
        timed = {"Small": llama(64, 64, 2, 4, 2)} if small else TIMED
        for name, shape in timed.items() if options.only != "check" else []:
            passed &= bench.time(name, shape)
    print("passed" if passed else "FAILED")
    raise SystemExit(0 if passed else 1)


if __name__ == "__main__":
    main()
