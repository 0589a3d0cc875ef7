"""rhetor beside PyTorch on the same weights: the time of a completion, or the same tokens in f32.

Flags that this script does not know go to `rhetor serve`.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pytorch_method import Method
from pytorch_parser import Parser
from service import BINARY, ROOT, Service

RELATIONS = [
    "Cause_NS",
    "Condition_NS",
    "Contrast_NN",
    "Elaboration_NS",
    "Evaluation_NS",
    "Joint_NN",
    "Manner-Means_NS",
]
# A lead in score below this is a numerical tie.
TIE = 1e-3


def pytorch_twin(service: Service, dtype: torch.dtype) -> Method:
    info = service.json("/info")
    bundled = info["parser"] == "bundled"
    path = ROOT / "weights/parser.safetensors" if bundled else Path(info["parser"])
    torch.set_num_threads(info["threads"])
    return Method(info["model"], Parser(path, info["encoder"], dtype, info["device"]), dtype)


def complete(service: Service, prompt: str, relation: str | list[str]) -> Any:
    return service.json("/complete", {"prompt": prompt, "relation": relation, "strategy": "paper"})


def disagreements(service: Service, prompts: list[str]) -> int:
    method, same, ties, wrong = pytorch_twin(service, torch.float32), 0, 0, 0
    for prompt in prompts:
        for relation in RELATIONS:
            reply = complete(service, prompt, relation)
            ours = (reply["choices"][0]["text"], reply["usage"]["completion_tokens"])
            plain = method.complete("plain", prompt, relation)
            if ours == (plain.text, plain.tokens):
                same += 1
                continue
            print(f"{prompt} {relation}: {ours} against {plain}")
            ties += plain.closest_call < TIE
            wrong += plain.closest_call >= TIE
    print(f"{same} the same, {ties} parted at a tie, {wrong} different")
    return wrong


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def report_times(service: Service, prompts: list[str], clients: int) -> None:
    method = pytorch_twin(service, torch.bfloat16)
    runners: dict[str, Callable[[str, str], object]] = {
        "PyTorch peer": partial(method.complete, "batched"),
        "PyTorch peer with the bound": partial(method.complete, "bounded"),
        "rhetor": partial(complete, service),
    }
    cases = [(prompt, relation) for prompt in prompts for relation in RELATIONS]
    times: dict[str, list[float]] = {name: [] for name in runners}
    for name, run in runners.items():
        # PyTorch prepares a kernel for each new shape, so the first prompts are run once untimed.
        for case in cases[: len(RELATIONS)]:
            run(*case)
        times[name] = [seconds(partial(run, *case)) for case in cases]
    times["rhetor, seven relations a request"] = [
        seconds(partial(complete, service, prompt, RELATIONS)) / len(RELATIONS)
        for prompt in prompts
    ]
    with ThreadPoolExecutor(clients) as pool:
        total = seconds(lambda: list(pool.map(lambda case: complete(service, *case), cases)))
    times[f"rhetor, {clients} clients"] = [total / len(cases)]

    peer = statistics.mean(times["PyTorch peer"])
    print(f"{len(cases)} completions\n| Runner | Seconds each | Speed |\n|---|--:|--:|")
    for name, values in times.items():
        mean = statistics.mean(values)
        print(f"| {name} | {mean:.3f} | {peer / mean:.1f}x |")
    print(f"Ready in {service.ready_seconds:.1f} s; peak {service.peak_megabytes():.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("measure", choices=["time", "agreement"])
    parser.add_argument("--prompts", type=Path, default=ROOT / "benches/prompts.txt")
    parser.add_argument("--count", type=int, default=8, help="prompts, spread over the file")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--binary", type=Path, default=BINARY)
    options, flags = parser.parse_known_args()
    lines = [line.strip() for line in options.prompts.read_text("utf-8-sig").splitlines()]
    prompts = [line.rstrip(".,") + "," for line in lines if line]
    prompts = prompts[:: max(1, len(prompts) // options.count)][: options.count]
    if options.measure == "time":
        with Service(*flags, binary=options.binary) as service:
            report_times(service, prompts, options.clients)
    else:
        with Service("--precision=f32", *flags, binary=options.binary) as service:
            sys.exit(1 if disagreements(service, prompts) else 0)


if __name__ == "__main__":
    main()
