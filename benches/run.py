"""rhetor beside its peers, on the same models and cores. It prints Markdown tables.

Flags that this script does not know, such as --kernels=avx2, go to rhetor.
"""

import argparse
import re
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import peers
import scale
import torch
from completion import pytorch_twin
from inputs import gum_documents, spaced_words
from load import rate
from prompts import PROMPTS, RELATIONS, read_prompts
from pytorch_method import Method, Mode
from service import BINARY, ROOT, Service

CLIENTS, LONG_PROMPT = 16, 300
SHAPES, SEQUENCES = [(1, 20), (32, 20), (4, 500)], [1, 16]
# Weights in products, each of which is a byte and a multiply-add a token: XLM-R base and SmolLM2-360M.
ENCODER_WEIGHTS, DECODER_WEIGHTS = 84.9e6, 361.8e6


@dataclass
class Row:
    work: str
    peer: str
    ours: float
    theirs: float | None
    # The rate that the machine's arithmetic or memory would allow.
    limit: float | None = None

    def __str__(self) -> str:
        def figure(value: float | None) -> str:
            return "" if value is None else f"{value:,.{2 * (value < 100)}f}"

        gain = f"{self.ours / self.theirs:.2f}×" if self.theirs else ""
        share = f"{self.ours / self.limit:.0%}" if self.limit else ""
        cells = [self.work, figure(self.ours), self.peer, figure(self.theirs), gain, share]
        return f"| {' | '.join(cells)} |"


def counters(service: Service) -> dict[str, float]:
    metrics = service.call("/metrics")
    passes = re.findall(r'rhetor_batch_(\w+)\{model="(\w+)"\} (\S+)', metrics)
    tokens = re.findall(r'rhetor_tokens_total\{kind="(\w+)"\} (\S+)', metrics)
    named = [*((f"{model} {name}", value) for name, model, value in passes), *tokens]
    return defaultdict(float, {name: float(value) for name, value in named})


def peer_rate(method: Method, mode: Mode, cases: list[tuple[str, str]]) -> tuple[float, float]:
    """Completions a second, and tokens in each."""
    # PyTorch prepares a kernel for each new shape.
    for relation in RELATIONS:
        method.complete(mode, "To warm up,", relation)
    started = time.perf_counter()
    tokens = sum(method.complete(mode, *case).tokens for case in cases)
    return len(cases) / (time.perf_counter() - started), tokens / len(cases)


class Bench:
    def __init__(self, options: argparse.Namespace, flags: list[str], service: Service) -> None:
        self.options, self.flags, self.service = options, flags, service
        self.info = service.json("/info")
        torch.set_num_threads(self.info["threads"])
        self.arithmetic, self.memory = peers.limits()
        self.prompts = read_prompts(options.data / "completion/en-prompts.txt")
        self.notes: list[str] = []
        # In each request that was last timed.
        self.tokens = 0.0
        self.warm_up = [{"prompt": own, "relation": RELATIONS} for own in read_prompts(PROMPTS)[:8]]

    def least_seconds(self, weights: float, tokens: float, passes: float) -> float:
        """The time to do the products, or to read the weights once a pass if that is longer."""
        return weights * max(tokens / self.arithmetic, passes / self.memory)

    def rate(self, bodies: list[dict[str, Any]], clients: int = 1) -> tuple[float, float]:
        """Requests a second, and as many as the machine would allow for the same passes.

        The service is warm, but new to these prompts.
        """
        with Service(*self.flags) as service:
            rate(service, self.warm_up, CLIENTS)
            before, measured = counters(service), rate(service, bodies, clients)
            done = {name: value - before[name] for name, value in counters(service).items()}
        self.tokens = done["completion"] / len(bodies)
        least = sum(
            self.least_seconds(weights, done[f"{model} tokens_sum"], done[f"{model} tokens_count"])
            for model, weights in [("parser", ENCODER_WEIGHTS), ("language", DECODER_WEIGHTS)]
        )
        return measured, len(bodies) / least

    def completion(self) -> Iterator[Row]:
        # Neighbours have different prompts, so that clients have no work in common.
        cases = list(islice(zip(cycle(self.prompts), cycle(RELATIONS)), self.options.cases))
        bodies = [{"prompt": prompt, "relation": relation} for prompt, relation in cases]
        theirs = None
        if not self.options.alone:
            method = pytorch_twin(self.service, torch.bfloat16)
            theirs, tokens = peer_rate(method, "batched", cases)
            bounded = peer_rate(method, "bounded", cases)[0]
            self.notes.append(f"The peer wrote {tokens:.1f} tokens a completion.")
            self.notes.append(f"With the bound that `paper` uses, its rate is {bounded:.2f}.")
        for name, own, clients in [
            ("Completions by `paper`", [body | {"strategy": "paper"} for body in bodies], 1),
            ("Completions by `search`", bodies, 1),
            (f"The same, {CLIENTS} clients", bodies, CLIENTS),
        ]:
            ours, limit = self.rate(own, clients)
            self.notes.append(f"{name}: {self.tokens:.1f} tokens each.")
            yield Row(name, "PyTorch bf16, `paper`, 1 client", ours, theirs, limit)

    def relations(self) -> Iterator[Row]:
        prompts = self.prompts[:: len(self.prompts) // 10]
        ours, limit = self.rate([{"prompt": prompt, "relation": RELATIONS} for prompt in prompts])
        singles = [{"prompt": prompt, "relation": one} for prompt in prompts for one in RELATIONS]
        alone = self.rate(singles)[0] / len(RELATIONS)
        yield Row("Requests for seven relations", "Seven of ours", ours, alone, limit)

    def prompt(self) -> Iterator[Row]:
        shorts, longs, reading = [], [], 0.0
        documents = gum_documents(self.options.data, "test")[:28]
        for text, own, relation in zip(documents, self.prompts, 4 * RELATIONS, strict=False):
            lead = "".join(spaced_words(text)[: LONG_PROMPT - len(own.split())])
            whole = f"{lead[: lead.rindex('.') + 1]} {own}"
            shorts.append({"prompt": own, "relation": relation})
            longs.append({"prompt": whole, "relation": relation})
            reading += self.service.seconds("/complete", {"prompt": whole, "max_tokens": 1})
            reading += self.service.seconds("/parse", {"edus": [whole]})
        parts = 1 / (1 / self.rate(shorts)[0] + reading / len(documents))
        peer = "Ours after its last sentence, plus reading"
        yield Row(f"Completions after {LONG_PROMPT} words", peer, self.rate(longs)[0], parts)

    def networks(self) -> Iterator[Row]:
        command = [str(BINARY), "eval", "speed", *self.flags]
        table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        ours = iter(map(float, re.findall(r"(\d+) \|$", table, re.MULTILINE)))
        (cache := ROOT / "target/peers").mkdir(exist_ok=True)
        alone = self.options.alone
        encoding = None if alone else peers.onnx_encoder(self.info["encoder"], cache, SHAPES)
        for place, (count, length) in enumerate(SHAPES):
            limit = count * length / self.least_seconds(ENCODER_WEIGHTS, count * length, 1)
            name, theirs = (
                f"Encoder tokens, {count} × {length}",
                encoding[place] if encoding else None,
            )
            yield Row(name, "ONNX Runtime int8", next(ours), theirs, limit)
        decoding = None if alone else peers.llama_decoding(self.info["model"], cache, SEQUENCES)
        for place, count in enumerate(SEQUENCES):
            limit = count / self.least_seconds(DECODER_WEIGHTS, count, 1)
            name, theirs = f"Decoded tokens, {count} at once", decoding[place] if decoding else None
            yield Row(name, "llama.cpp Q8_0", next(ours), theirs, limit)

    def parsing(self) -> Iterator[Row]:
        texts, before = gum_documents(self.options.data, "test"), counters(self.service)["parsed"]
        started = time.perf_counter()
        trees = [self.service.json("/parse", {"text": text}) for text in texts]
        seconds, theirs = time.perf_counter() - started, None
        tokens = counters(self.service)["parsed"] - before
        if self.options.dmrst and not self.options.alone:
            edus = [[edu["text"] for edu in tree["edus"]] for tree in trees]
            theirs = tokens / peers.dmrst_seconds(self.options.dmrst, self.info["encoder"], edus)
        limit = self.arithmetic / ENCODER_WEIGHTS
        yield Row("Parsed tokens, GUM test", "DMRST f32", tokens / seconds, theirs, limit)


def main() -> None:
    compared = ["completion", "relations", "prompt", "networks", "parsing"]
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--dmrst", type=Path, help="a checkout of seq-to-mind/DMRST_Parser")
    parser.add_argument("--only", nargs="+", choices=[*compared, "scale"])
    parser.add_argument("--cases", type=int, default=112, help="completions to time")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options, flags = parser.parse_known_args()
    # The limits are reckoned for this model.
    flags.append("--model=HuggingFaceTB/SmolLM2-360M")
    parts = options.only or [*compared, "scale"]
    if parts != ["scale"]:
        with Service(*flags) as service:
            bench = Bench(options, flags, service)
            print(f"{bench.info['threads']} threads, {bench.info['kernels']} kernels. The limits:")
            print(
                f"{bench.arithmetic / 1e9:.0f} G multiply-adds and {bench.memory / 1e9:.0f} GB a second."
            )
            print("\n| A second | rhetor | Peer | Its rate | Gain | Of the limit |")
            print("|---|--:|---|--:|--:|--:|")
            for part in (part for part in compared if part in parts):
                for row in getattr(bench, part)():
                    print(row, flush=True)
            print("", *bench.notes, "", sep="\n")
    if "scale" in parts:
        scale.report(options.data, flags)


if __name__ == "__main__":
    main()
