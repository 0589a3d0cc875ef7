"""Rates completions blind: `write` or `compose` for each system, one `sheet`, then `score`."""

import argparse
import csv
import json
import random
import shlex
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from service import BINARY, Service

Row = dict[str, Any]
SETS = Path(__file__).with_name("blind-prompts")
# The baseline: what a writer would type after a comma, and after a full stop.
CONNECTIVES = {
    "Cause_NS": ("because", "This is because"),
    "Cause_SN": ("so", "As a result,"),
    "Condition_NS": ("if", "That is, if"),
    "Enablement_NS": ("in order to", "The aim is to"),
    "contrast": ("but", "However,"),
    "Manner-Means_NS": ("by", "This is done by"),
    "Background_NS": ("when", "At the time,"),
    "Elaboration_NS": ("which", "For example,"),
    "Explanation_NS": ("since", "In fact,"),
    "Evaluation_NS": ("which is", "This is"),
    "Temporal_NN": ("and then", "Then"),
    "Summary_NS": ("that is,", "In other words,"),
    "Attribution_NS": ("according to", "So says"),
    "Comparison_NS": ("compared with", "By comparison,"),
    "Joint_NN": ("and", "Also,"),
}


def read(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]


def emit(rows: Iterable[Row]) -> None:
    for row in rows:
        print(json.dumps(row, ensure_ascii=False), flush=True)


def completion(service: Service, prompt: str, relation: str, by_connective: bool) -> Row:
    typed = f" {CONNECTIVES[relation][prompt.endswith('.')]}" if by_connective else ""
    body = {"prompt": prompt + typed} | ({} if by_connective else {"relation": relation})
    started = time.perf_counter()
    (choice,) = service.json("/complete", body)["choices"]
    return {
        "prompt": prompt,
        "relation": relation,
        "completion": typed + choice["text"],
        "satisfied": None if by_connective else choice["satisfied"],
        "seconds": time.perf_counter() - started,
    }


def plan(outline: Any) -> Row:
    """An outline is a given text, null for an open leaf, or a relation and its two sides."""
    if isinstance(outline, list):
        return {"relation": outline[0], "left": plan(outline[1]), "right": plan(outline[2])}
    return {"text": outline}


def passage(service: Service, outline: Any) -> Row:
    started = time.perf_counter()
    answer = service.json("/compose", {"plan": plan(outline)})
    return {
        "prompt": json.dumps(outline),
        "relation": "each of the plan's",
        "completion": " | ".join(edu["text"] for edu in answer["edus"]),
        "satisfied": all(node["satisfied"] for node in answer["nodes"]),
        "seconds": time.perf_counter() - started,
    }


def compose(options: argparse.Namespace) -> None:
    with Service(*shlex.split(options.serve), binary=options.binary) as service:
        emit(passage(service, outline) for outline in read(SETS / "plans.jsonl"))


def write(options: argparse.Namespace) -> None:
    with (SETS / f"{options.set}.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    cases = [(row["prompt"], relation) for row in rows for relation in row["relations"].split()]
    with Service(*shlex.split(options.serve), binary=options.binary) as service:
        emit(completion(service, *case, options.connective) for case in cases)


def item(row: Row) -> tuple[str, str, str]:
    return row["prompt"], row["relation"], row["completion"]


def items(systems: list[Path]) -> list[tuple[str, str, str]]:
    """Shuffled the same way every time. What several systems wrote alike is rated once."""
    distinct = sorted({item(row) for system in systems for row in read(system)})
    random.Random(0).shuffle(distinct)
    return distinct


def sheet(options: argparse.Namespace) -> None:
    emit(
        {"id": number, "prompt": prompt, "relation": relation, "completion": text}
        for number, (prompt, relation, text) in enumerate(items(options.systems))
    )


def score(options: argparse.Namespace) -> None:
    shown = items(options.systems)
    given = {row["id"]: row["rating"] for row in read(options.ratings)}
    if given.keys() != set(range(len(shown))) or not set(given.values()) <= {0, 1, 2}:
        raise SystemExit(f"give a rating of 0, 1 or 2 for each id from 0 to {len(shown) - 1}")
    rating = {own: given[number] for number, own in enumerate(shown)}
    print(
        "| System | Cases | Would use, % | Reject, % | Satisfied, % | Mean s | Slowest ÷ median |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for system in options.systems:
        groups = defaultdict(list)
        for row in read(system):
            groups[system.stem].append(row)
            if row["prompt"].endswith("."):
                groups[f"{system.stem}, after a full stop"].append(row)
        for name, rows in groups.items():
            ratings, times = [rating[item(row)] for row in rows], [row["seconds"] for row in rows]
            verdicts = [row["satisfied"] for row in rows if row["satisfied"] is not None]
            cells = [
                *(f"{100 * ratings.count(own) / len(rows):.0f}" for own in (2, 0)),
                f"{100 * statistics.mean(verdicts):.0f}" if verdicts else "",
                f"{statistics.mean(times):.2f}",
                f"{max(times) / statistics.median(times):.1f}",
            ]
            print(f"| {name} | {len(rows)} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    runs = (write, compose, sheet, score)
    writing, composing, listing, scoring = (commands.add_parser(run.__name__) for run in runs)
    writing.add_argument("set", choices=["dev", "test"])
    for command in (writing, composing):
        command.add_argument("--serve", default="", help="its flags, as --serve='--model=FOLDER'")
        command.add_argument("--binary", type=Path, default=BINARY)
    writing.add_argument("--connective", action="store_true", help="type it, and do not steer")
    scoring.add_argument("--ratings", type=Path, required=True, help="lines of id and rating")
    for command in (listing, scoring):
        command.add_argument("systems", type=Path, nargs="+", help="the files from `write`")
    for command, run in zip((writing, composing, listing, scoring), runs, strict=True):
        command.set_defaults(run=run)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
