"""Checks that `paper` writes the same tokens as the method in PyTorch, on the same weights in f32.

Flags that this script does not know go to `rhetor serve`.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch
from prompts import PROMPTS, RELATIONS, read_prompts
from pytorch_method import Method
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--prompts", type=Path, default=PROMPTS)
    parser.add_argument("--count", type=int, default=8, help="prompts, spread over the file")
    parser.add_argument("--binary", type=Path, default=BINARY)
    options, flags = parser.parse_known_args()
    prompts = read_prompts(options.prompts)
    prompts = prompts[:: max(1, len(prompts) // options.count)][: options.count]
    with Service("--precision=f32", *flags, binary=options.binary) as service:
        sys.exit(1 if disagreements(service, prompts) else 0)


if __name__ == "__main__":
    main()
