"""The paper's relations, and prompts made as the paper makes them."""

from pathlib import Path

PROMPTS = Path(__file__).with_name("prompts.txt")
RELATIONS = [
    "Cause_NS",
    "Condition_NS",
    "Contrast_NN",
    "Elaboration_NS",
    "Evaluation_NS",
    "Joint_NN",
    "Manner-Means_NS",
]


def read_prompts(path: Path) -> list[str]:
    lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    return [line.rstrip(".,") + "," for line in lines if line]
