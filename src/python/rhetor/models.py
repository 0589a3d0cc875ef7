"""Models that load on first use, and pickle as their settings."""

import json
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Literal, Self, Unpack, overload

from rhetor import _rhetor, types
from rhetor.errors import RhetorError
from rhetor.tree import Tree

Markup = Literal["none", "markdown"]
Form = Literal["text", "conllu"]


def _read(answer: str) -> Any:
    return json.loads(answer, object_hook=lambda fields: SimpleNamespace(**fields))


class _Models:
    def __init__(self, settings: Mapping[str, object]) -> None:
        self.__setstate__(json.dumps(settings, default=os.fspath))

    def __getstate__(self) -> str:
        return self._settings

    def __setstate__(self, settings: str) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        # By process, since an engine's threads do not survive a fork.
        self._engines: dict[int, _rhetor.Engine] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._settings})"

    def load(self) -> Self:
        """Loads the models now, after downloading any that are not in the cache."""
        self._engine()
        return self

    def _engine(self) -> _rhetor.Engine:
        with self._lock:
            if os.getpid() not in self._engines:
                self._engines[os.getpid()] = _rhetor.Engine(self._settings)
            return self._engines[os.getpid()]

    def _ask(
        self,
        task: str,
        field: str,
        given: str | Iterable[Any],
        fields: Mapping[str, object],
        keep_errors: bool = False,
    ) -> Any:
        """The answer with `given` as `field`, or a list of answers for a list of values."""
        values = [given] if isinstance(given, str) else given
        answers = getattr(self._engine(), task)([json.dumps({field: v, **fields}) for v in values])
        for at, answer in enumerate(answers):
            if not isinstance(answer, RhetorError):
                answers[at] = (
                    _read(answer) if isinstance(answer, str) else self._trees(field, answer)
                )
            elif not keep_errors:
                if len(answers) > 1:
                    answer.add_note(f"in item {at}")
                raise answer
        return answers[0] if isinstance(given, str) else answers

    @staticmethod
    def _trees(field: str, trees: list[_rhetor.Tree]) -> Tree | list[Tree]:
        return [Tree(tree) for tree in trees] if field == "conllu" else Tree(trees[0])


class Parser(_Models):
    """A discourse parser: `bundled` (the default; non-commercial), `open`, or a file."""

    def __init__(
        self, parser: types.Place | None = None, **settings: Unpack[types.Settings]
    ) -> None:
        chosen = {} if parser is None else {"parser": parser}
        super().__init__({"model": None, "syntax": None, **chosen, **settings})

    @overload
    def parse(self, text: str, *, markup: Markup = ...) -> Tree: ...  # type: ignore[overload-overlap]
    @overload
    def parse(self, text: Iterable[str], *, markup: Markup = ...) -> list[Tree]: ...
    @overload
    def parse(
        self, text: Iterable[str], *, markup: Markup = ..., keep_errors: bool
    ) -> list[Tree | RhetorError]: ...
    def parse(
        self, text: str | Iterable[str], *, markup: Markup = "none", keep_errors: bool = False
    ) -> Any:
        """A text's tree, or one for each text. With `keep_errors`, a bad text gives its error."""
        return self._ask("parse", "text", text, {"markup": markup}, keep_errors)

    def parse_edus(self, edus: Sequence[str]) -> Tree:
        """The tree of a text that is already segmented."""
        tree: Tree = self._ask("parse", "edus", [edus], {})[0]
        return tree

    def parse_conllu(self, conllu: str) -> list[Tree]:
        """A tree for each document of a CoNLL-U file, over its own words and sentences."""
        return list(self._ask("parse", "conllu", conllu, {}))

    def relations(self) -> list[types.Relation]:
        return list(_read(self._engine().relations()))


class Writer(Parser):
    """A language model, by folder or hub name, and the parser that steers it."""

    def __init__(
        self,
        model: types.Place | None = None,
        parser: types.Place | None = None,
        **settings: Unpack[types.Settings],
    ) -> None:
        chosen = {
            name: own for name, own in [("model", model), ("parser", parser)] if own is not None
        }
        _Models.__init__(self, {"syntax": None, **chosen, **settings})

    @overload
    def complete(  # type: ignore[overload-overlap]
        self,
        prompt: str,
        relation: str | Sequence[str] | None = ...,
        **options: Unpack[types.CompleteOptions],
    ) -> types.Completion: ...
    @overload
    def complete(
        self,
        prompt: Iterable[str],
        relation: str | Sequence[str] | None = ...,
        **options: Unpack[types.CompleteOptions],
    ) -> list[types.Completion]: ...
    def complete(
        self,
        prompt: str | Iterable[str],
        relation: str | Sequence[str] | None = None,
        **options: Unpack[types.CompleteOptions],
    ) -> Any:
        """Continues a text, or each of several, so that it holds a relation."""
        return self._ask("complete", "prompt", prompt, {"relation": relation, **options})

    def compose(
        self, plan: types.Plan, language: str | None = None, **options: Unpack[types.ComposeOptions]
    ) -> types.Passage:
        """Writes a passage from a tree whose leaves are given or open."""
        passage: types.Passage = self._ask(
            "compose", "plan", [plan], {"language": language, **options}
        )[0]
        return passage


class Punctuator(_Models):
    """The punctuation models. `syntax` is the dependency parser: `bundled`, a file or none."""

    def __init__(
        self, syntax: types.Place | None = "bundled", **settings: Unpack[types.Settings]
    ) -> None:
        super().__init__({"model": None, "parser": None, "syntax": syntax, **settings})

    @overload
    def punctuate(self, text: str, language: str = ..., *, form: Form = ...) -> types.Restored: ...  # type: ignore[overload-overlap]
    @overload
    def punctuate(
        self, text: Iterable[str], language: str = ..., *, form: Form = ...
    ) -> list[types.Restored]: ...
    def punctuate(
        self, text: str | Iterable[str], language: str = "en", *, form: Form = "text"
    ) -> Any:
        """Gives marks to a text, or to each of several."""
        return self._ask("punctuate", form, text, {"language": language})

    def punctuate_words(self, words: Sequence[str], language: str = "en") -> types.Restored:
        """Gives marks to one sentence's words."""
        answer: types.Restored = self._ask("punctuate", "words", [words], {"language": language})[0]
        return answer

    def analyze(self, text: str, language: str = "en", *, form: Form = "text") -> types.Analysed:
        """Finds the phrase that each mark belongs to, and the marks that were absorbed."""
        answer: types.Analysed = self._ask("analyze", form, text, {"language": language})
        return answer

    def rephrase(
        self,
        text: str,
        language: str = "en",
        *,
        move: Sequence[types.Move] = (),
        delete: Sequence[str | int] = (),
        form: Form = "text",
    ) -> types.Rephrased:
        """Moves or deletes phrases with their marks, and mends the punctuation."""
        fields = {"language": language, "move": move, "delete": delete}
        answer: types.Rephrased = self._ask("rephrase", form, text, fields)
        return answer
