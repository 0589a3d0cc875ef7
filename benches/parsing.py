"""Parsing speed and memory through HTTP, on texts of several lengths cut from one file.

Flags that this script does not know go to `rhetor serve`.
"""

import argparse
import re
import statistics
from pathlib import Path

from service import Service


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("text", type=Path)
    parser.add_argument("--words", type=int, nargs="+", default=[15, 1500, 150_000])
    options, flags = parser.parse_known_args()
    words = re.findall(r"\S+\s*", options.text.read_text("utf-8-sig"))
    if len(words) < max(options.words):
        parser.error(f"{options.text} has only {len(words)} words")
    print("| Words | Seconds | Words a second | Peak MB |\n|--:|--:|--:|--:|")
    with Service(*flags) as service:
        for count in options.words:
            # Short texts are taken from up to ten places in the longest.
            starts = range(0, max(options.words), max(count, max(options.words) // 10))
            texts = ["".join(words[start : start + count]) for start in starts]
            took = statistics.mean(service.seconds("/parse", {"text": text}) for text in texts)
            print(f"| {count} | {took:.3f} | {count / took:.0f} | {service.peak_megabytes():.0f} |")


if __name__ == "__main__":
    main()
