"""Texts for the benchmarks, from a data folder laid out as docs/training.md says."""

import re
from pathlib import Path


def gum_documents(data: Path, split: str) -> list[str]:
    def text(path: Path) -> str:
        lines = re.findall(r"^# (newpar\b|text = .*)", path.read_text("utf-8"), re.MULTILINE)
        return "".join("\n\n" if line == "newpar" else f"{line[7:]} " for line in lines).strip()

    return [text(path) for path in sorted((data / "ud/en_gum" / split).glob("*.conllu"))]


def spaced_words(text: str) -> list[str]:
    """Each with the white space after it."""
    return re.findall(r"\S+\s*", text)


def transcript(text: str) -> str:
    return " ".join(re.findall(r"\w+(?:['’-]\w+)*", text.lower()))
