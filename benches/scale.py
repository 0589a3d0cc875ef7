"""rhetor's other work, each kind at a usual size and at ten times that."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from inputs import gum_documents, spaced_words, transcript
from service import BINARY, Service

# What is timed, its unit, its usual size, and its seconds at a given size.
Work = tuple[str, str, int, Callable[[int], float]]


def command_seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([BINARY, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def plan(leaves: int, first: str | None) -> dict[str, Any]:
    if leaves == 1:
        return {"text": first}
    relation = ["cause", "contrast", "elaboration", "joint"][leaves.bit_length() % 4]
    left, right = plan(leaves // 2, first), plan(leaves - leaves // 2, None)
    return {"relation": relation, "left": left, "right": right}


def served(service: Service, data: Path, words: list[str]) -> Iterator[Work]:
    def parse(kind: str, count: int) -> float:
        return service.seconds("/parse", {"text": "".join(words[:count]), "format": kind})

    def compose(leaves: int) -> float:
        return service.seconds("/compose", {"plan": plan(leaves, "The museum opened in May,")})

    def punctuate(route: str, **fields: Any) -> float:
        return service.seconds(f"/punctuation/{route}", {"language": "en", **fields})

    def restore(count: int) -> float:
        return punctuate("restore", text=" ".join(spoken[:count]))

    def restore_sentence(count: int) -> float:
        starts = range(0, 4000, 400)
        return sum(punctuate("restore", words=spoken[at : at + count]) for at in starts) / len(
            starts
        )

    def analyse(count: int) -> float:
        chosen: list[str] = []
        total = 0
        while total < count:
            chosen.append(trees[len(chosen)])
            rows = [line.split("\t") for line in chosen[-1].splitlines()]
            total += sum(row[0].isdigit() and row[3] != "PUNCT" for row in rows)
        return punctuate("analyze", conllu="\n\n".join(chosen))

    spoken = transcript("".join(words)).split()
    trees = (data / "ud/en_ewt/test.conllu").read_text("utf-8").split("\n\n")
    parse("json", 100)
    yield "`/parse`, a sentence", "words", 15, partial(parse, "json")
    for kind in ("json", "rs3", "dis", "rsd", "dmrst", "svg", "tsv", "conllu"):
        yield f"`/parse` to `{kind}`", "words", 1500, partial(parse, kind)
    yield "`/compose`", "leaves", 3, compose
    restore(10)
    yield "`/punctuation/restore`, a transcript", "words", 1500, restore
    yield "`/punctuation/restore`, one sentence", "words", 40, restore_sentence
    yield "`/punctuation/analyze`, from trees", "words", 1200, analyse


def commands(data: Path, words: list[str], flags: list[str]) -> Iterator[Work]:
    def parse_files(count: int) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "texts")).mkdir()
            for index in range(count):
                start = 20 * index % (len(words) - 20)
                (folder / f"{index}.txt").write_text("".join(words[start : start + 20]), "utf-8")
            return command_seconds("parse", folder, "-o", Path(scratch, "trees"), *flags)

    def train(count: int) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            trees = sorted((data / "rst/en_gum/train").glob("*.dis"))
            for split, paths in [("train", trees[::4][:count]), ("dev", trees[:1])]:
                Path(scratch, "trees", split).mkdir(parents=True)
                for path in paths:
                    shutil.copy(path, Path(scratch, "trees", split))
            recipe = Path(scratch, "recipe.toml")
            recipe.write_text(
                'training = {epochs = 1, min_label_count = 1}\n[[corpus]]\ntrees = "trees"'
            )
            output = Path(scratch, "parser.safetensors")
            return command_seconds(
                "train", "--data", scratch, "--recipe", recipe, "-o", output, *flags
            )

    yield "`rhetor parse`, files of 20 words", "files", 1000, parse_files
    yield "`rhetor train`, one epoch", "documents", 4, train


def report(data: Path, flags: list[str]) -> None:
    def show(works: Iterator[Work], service: Service | None = None) -> None:
        for name, unit, size, seconds in works:
            usual, tenfold = seconds(size), seconds(10 * size)
            peak = f"{service.peak_megabytes() / 1000:.2f}" if service else ""
            rate = 10 * size / tenfold
            cells = (
                f"{size:,} {unit} | {usual:.3g} | {tenfold:.3g} | {rate:,.{rate < 100:d}f} | {peak}"
            )
            print(f"| {name} | {cells} |", flush=True)

    words = spaced_words("\n\n".join(gum_documents(data, "test")))
    print("| Work | Usual size | Seconds | At ten times | A second | Peak GB so far |")
    print("|---|--:|--:|--:|--:|--:|")
    with Service(*flags) as service:
        ready = f"{service.ready_seconds:.1f} | | | {service.peak_megabytes() / 1000:.2f}"
        print(f"| Start-up | | {ready} |")
        show(served(service, data, words), service)
    show(commands(data, words, flags))
