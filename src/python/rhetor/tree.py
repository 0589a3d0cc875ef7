"""A discourse tree that can be walked. No depth needs recursion."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from rhetor import _rhetor

Format = Literal["json", "rs3", "dis", "rsd", "dmrst", "svg", "tsv", "conllu"]


@dataclass(frozen=True)
class Edu:
    """A leaf. Its `text` is `tree.text[start:end]`."""

    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Signal:
    """Words that mark a relation."""

    text: str
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Node:
    """A relation between two neighbouring spans."""

    relation: str
    sense: str | None
    probability: float
    signals: tuple[Signal, ...]
    start: int
    end: int
    left: "Node | Edu" = field(repr=False)
    right: "Node | Edu" = field(repr=False)
    source: str = field(repr=False)

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def nuclei(self) -> "tuple[Node | Edu, ...]":
        sides = zip((self.left, self.right), self.relation[-2:], strict=True)
        return tuple(side for side, role in sides if role == "N")

    @property
    def satellite(self) -> "Node | Edu | None":
        return {"NS": self.right, "SN": self.left}.get(self.relation[-2:])


class Tree:
    """A text's RST tree. It prints as an outline, and a notebook draws it."""

    def __init__(self, native: _rhetor.Tree) -> None:
        self._native = native

    @cached_property
    def text(self) -> str:
        return self._native.text

    @property
    def edus(self) -> list[Edu]:
        return [unit for unit in self.walk() if isinstance(unit, Edu)]

    @property
    def nodes(self) -> list[Node]:
        """Root first and depth first."""
        return [unit for unit in self.walk() if isinstance(unit, Node)]

    @cached_property
    def root(self) -> Node | Edu:
        flat = self.to_dict()
        spans: dict[tuple[int, ...], Node | Edu] = {
            (at, at): Edu(**edu) for at, edu in enumerate(flat["edus"])
        }
        for node in reversed(flat["nodes"]):
            left = spans.pop(tuple(node["left"]))
            right = spans.pop(tuple(node["right"]))
            signals = tuple(Signal(self.text[s["start"] : s["end"]], **s) for s in node["signals"])
            spans[node["left"][0], node["right"][1]] = Node(
                node["relation"],
                node["sense"],
                node["probability"],
                signals,
                left.start,
                right.end,
                left,
                right,
                self.text,
            )
        (root,) = spans.values()
        return root

    def walk(self) -> Iterator[Node | Edu]:
        """Every node and EDU, root first and from left to right."""
        stack = [self.root]
        while stack:
            yield (unit := stack.pop())
            if isinstance(unit, Node):
                stack += [unit.right, unit.left]

    def write(
        self, format: Format = "json", labels: Literal["class", "sense"] | None = None
    ) -> str:
        return self._native.write(json.dumps({"format": format, "labels": labels}))

    def to_dict(self) -> dict[str, Any]:
        """What `POST /parse` would answer."""
        return dict(json.loads(self.write()))

    def _repr_svg_(self) -> str:
        return self.write("svg")

    def __repr__(self) -> str:
        return self._native.outline().rstrip()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self._native == other._native

    def __reduce__(self) -> tuple[type["Tree"], tuple[_rhetor.Tree]]:
        return Tree, (self._native,)
