"""The service under load. Flags that this script does not know go to `rhetor serve`."""

import argparse
import random
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from prompts import PROMPTS, RELATIONS, read_prompts
from service import BINARY, Service

Body = dict[str, Any]


def completions(prompts: list[str]) -> list[Body]:
    """Neighbours have different prompts, so that they have no work in common."""
    return [
        {"prompt": prompt, "relation": RELATIONS[(place + turn) % len(RELATIONS)]}
        for turn in range(len(RELATIONS))
        for place, prompt in enumerate(prompts)
    ]


def prose(prompts: list[str], words: int, seed: int = 0) -> str:
    pick = random.Random(seed).choice
    count = words * len(prompts) // len(" ".join(prompts).split()) // 2
    return " ".join(f"{pick(prompts)} and {pick(prompts)[:-1].lower()}." for _ in range(count + 1))


def rate(service: Service, bodies: list[Body], clients: int) -> float:
    with ThreadPoolExecutor(clients) as pool:
        started = time.perf_counter()
        list(pool.map(partial(service.call, "/complete"), bodies))
        return len(bodies) / (time.perf_counter() - started)


def status(service: Service, path: str, body: Body) -> int:
    response = service.open(path, body)
    return 500 if b"event: error" in response.read() else response.status


def overload(service: Service, prompts: list[str]) -> None:
    bodies = completions(prompts)
    offered = 10 * rate(service, bodies[:48], 16)
    answers: list[Future[int]] = []
    health, memory = [], []
    with ThreadPoolExecutor(400) as pool:
        started = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < 120:
            while len(answers) < offered * elapsed:
                body = bodies[len(answers) % len(bodies)]
                answers.append(pool.submit(status, service, "/complete", body))
            health.append(service.seconds("/health/live"))
            memory.append(service.megabytes())
            time.sleep(0.05)
    quarters = [max(memory[at * len(memory) // 4 :][: len(memory) // 4]) for at in range(4)]
    print(f"{offered:.0f} requests a second for 2 minutes:", Counter(a.result() for a in answers))
    print(f"Health: {1e3 * statistics.median(health):.1f} ms, at most {1e3 * max(health):.0f}")
    print("Most MB in each quarter:", *(round(quarter) for quarter in quarters))


def churn(service: Service, prompts: list[str]) -> None:
    bodies = completions(prompts)

    def request(seed: int) -> int | str:
        chance = random.Random(seed)
        body = chance.choice(bodies)
        plan = {"relation": body["relation"], "left": {"text": body["prompt"]}, "right": {}}
        kinds: list[tuple[str, Body]] = [
            ("/complete", body),
            ("/complete", body | {"stream": True, "temperature": 0.8, "trace": True}),
            ("/complete", body | {"strategy": "paper", "max_tokens": 3}),
            ("/complete", body | {"top_k": 0}),
            ("/v1/completions", body | {"stream": True}),
            ("/compose", {"plan": plan}),
            *4 * [("/parse", {"text": prose(prompts, chance.randrange(100), seed)})],
        ]
        path, body = chance.choice(kinds)
        if chance.random() < 0.5:
            return status(service, path, body)
        connection = service.send(path, body)
        time.sleep(chance.uniform(0, 0.3))
        connection.close()
        return "hung up"

    statuses: Counter[int | str] = Counter()
    with ThreadPoolExecutor(16) as pool:
        for first in range(0, 2000, 400):
            statuses.update(pool.map(request, range(first, first + 400)))
            own, mapped = service.megabytes("RssAnon"), service.megabytes("RssFile")
            print(f"After {first + 400}: {own:.0f} MB, and {mapped:.0f} of files", flush=True)
    print(statuses)


def parse(service: Service, prompts: list[str]) -> None:
    bodies = completions(prompts)[:8]
    idle = [service.seconds("/complete", body) for body in bodies]
    ratios: list[float] = []
    with ThreadPoolExecutor() as pool:
        parsing = pool.submit(service.seconds, "/parse", {"text": prose(prompts, 100_000)})
        while not parsing.done():
            place = len(ratios) % len(bodies)
            ratios.append(service.seconds("/complete", bodies[place]) / idle[place])
            time.sleep(0.2)
    print(f"During a parse of 100,000 words ({parsing.result():.0f} s), {len(ratios)} completions")
    print(f"took {statistics.median(ratios):.1f} times their idle time, at most {max(ratios):.1f}")


def burst(service: Service, prompts: list[str]) -> None:
    def passes() -> int:
        found = re.search(r'batch_tokens_count{model="parser"} (\d+)', service.call("/metrics"))
        return int(found[1]) if found else 0

    counts, times = [], []
    for turn in range(15):
        texts = [prose(prompts, 1, 64 * turn + place) for place in range(64)]
        before, started = passes(), time.perf_counter()
        connections = [service.send("/parse", {"text": text}) for text in texts]
        assert all(own.getresponse().status == 200 for own in connections)
        times.append(time.perf_counter() - started)
        counts.append(passes() - before)
    print(f"64 parses at once: {statistics.median(times):.3f} s, at most {max(counts)} passes")


def main() -> None:
    measures: dict[str, Callable[[Service, list[str]], None]] = {
        measure.__name__: measure for measure in (overload, churn, parse, burst)
    }
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--prompts", type=Path, default=PROMPTS)
    parser.add_argument("--binary", type=Path, default=BINARY)
    options, flags = parser.parse_known_args()
    with Service(*flags, binary=options.binary) as service:
        service.call("/complete", {"prompt": "To warm up,"})
        measures[options.measure](service, read_prompts(options.prompts))


if __name__ == "__main__":
    main()
