"""rhetor beside PyTorch on the same weights: the time of a completion, or the same tokens in f32.

Flags that this script does not know go to `rhetor serve`.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from prompts import PROMPTS, RELATIONS, read_prompts
from pytorch_method import Method, Mode
from pytorch_parser import Parser
from service import BINARY, ROOT, Service

# A lead in score below this is a numerical tie.
TIE = 1e-3


def pytorch_twin(service: Service, dtype: torch.dtype) -> Method:
    info = service.json("/info")
    bundled = info["parser"] == "bundled"
    path = ROOT / "weights/parser.safetensors" if bundled else Path(info["parser"])
    torch.set_num_threads(info["threads"])
    return Method(info["model"], Parser(path, info["encoder"], dtype, info["device"]), dtype)


def complete(
    service: Service, prompt: str, relation: str | list[str], strategy: str = "paper"
) -> Any:
    return service.json("/complete", {"prompt": prompt, "relation": relation, "strategy": strategy})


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


def report_times(
    service: Service, prompts: list[str], clients: int, strategies: Sequence[str] = ("paper",)
) -> None:
    method = pytorch_twin(service, torch.bfloat16)
    cases = [(prompt, relation) for prompt in prompts for relation in RELATIONS]

    def peer(mode: Mode) -> Iterable[int]:
        return (method.complete(mode, *case).tokens for case in cases)

    def ours(strategy: str, case: tuple[str, str | list[str]]) -> int:
        return int(complete(service, *case, strategy)["usage"]["completion_tokens"])

    with ThreadPoolExecutor(clients) as pool:
        runners: dict[str, Callable[[], Iterable[int]]] = {
            "PyTorch peer": lambda: peer("batched"),
            "PyTorch peer with the bound": lambda: peer("bounded"),
        }
        for strategy in strategies:
            one, lists = partial(ours, strategy), [(prompt, RELATIONS) for prompt in prompts]
            runners[f"`{strategy}`"] = partial(map, one, cases)
            runners[f"`{strategy}`, seven relations a request"] = partial(map, one, lists)
        runners[f"`paper`, {clients} clients"] = lambda: pool.map(partial(ours, "paper"), cases)
        # PyTorch prepares a kernel for each new shape, so one prompt is first run untimed.
        for run in list(runners.values())[:3]:
            list(islice(run(), len(RELATIONS)))
        print(f"{len(cases)} completions")
        print("| Runner | Seconds each | Tokens each | Speed |\n|---|--:|--:|--:|")
        baseline = None
        for name, run in runners.items():
            started = time.perf_counter()
            tokens = sum(run()) / len(cases)
            each = (time.perf_counter() - started) / len(cases)
            baseline = baseline or each
            print(f"| {name} | {each:.3f} | {tokens:.1f} | {baseline / each:.1f}x |", flush=True)
    print(f"Ready in {service.ready_seconds:.1f} s; peak {service.peak_megabytes():.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("measure", choices=["time", "agreement"])
    parser.add_argument("--prompts", type=Path, default=PROMPTS)
    parser.add_argument("--count", type=int, default=8, help="prompts, spread over the file")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--binary", type=Path, default=BINARY)
    options, flags = parser.parse_known_args()
    prompts = read_prompts(options.prompts)
    prompts = prompts[:: max(1, len(prompts) // options.count)][: options.count]
    if options.measure == "time":
        with Service(*flags, binary=options.binary) as service:
            report_times(service, prompts, options.clients, ["paper", "search"])
    else:
        with Service("--precision=f32", *flags, binary=options.binary) as service:
            sys.exit(1 if disagreements(service, prompts) else 0)


if __name__ == "__main__":
    main()
