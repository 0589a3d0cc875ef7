"""The installed package, whose wheel `.ci/run` leaves in target/wheels."""

import json
import multiprocessing
import pickle
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import conftest
import pytest
import rhetor
from service import ROOT

TEXT = "The café 😀 stayed shut, because it snowed. However, we went out."
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def writer():
    return rhetor.Writer("HuggingFaceTB/SmolLM2-135M").load()


def test_the_manuals_example_runs_from_the_wheel_in_an_empty_environment(tmp_path):
    (wheel,) = (ROOT / "target/wheels").iterdir()
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "--quiet", "--no-index", wheel], check=True)
    command = [tmp_path / "bin/python", "-c", EXAMPLES[0]]
    node, completion, restored = subprocess.check_output(
        command, cwd=tmp_path, text=True
    ).splitlines()
    assert node == "Cause_NS causal-cause ['because']"
    assert completion.startswith(" ") and completion.endswith(".")
    assert restored == "If it rains, we will stay at home."


def test_a_tree_is_the_commands_and_can_be_walked_drawn_and_pickled(writer):
    tree = writer.parse(TEXT)
    assert tree.to_dict() == json.loads(conftest.rhetor("parse", text=TEXT))
    assert tree.write("rs3", "sense") == conftest.rhetor(
        "parse", "-f=rs3", "--labels=sense", text=TEXT
    )
    assert all(TEXT[unit.start : unit.end] == unit.text for unit in tree.walk())
    assert tree.root.text == TEXT and len(tree.nodes) + 1 == len(tree.edus) == 3
    cause = tree.root.left
    assert (cause.nuclei, cause.satellite) == ((tree.edus[0],), tree.edus[1])
    assert [word.text for word in cause.signals] == ["because"]
    assert ElementTree.fromstring(tree._repr_svg_()).tag.endswith("svg")
    assert pickle.loads(pickle.dumps(tree)) == tree != writer.parse("Hello")
    assert "because it snowed." in repr(tree)


def test_every_kind_of_input_is_read(writer):
    assert [edu.text for edu in writer.parse_edus(["It snowed", "hard"]).edus] == [
        "It snowed",
        "hard",
    ]
    assert (
        writer.parse("# Notes\n\n`a, because b`", markup="markdown").root.right.text
        == "`a, because b`"
    )
    row = "1\tHello" + "\t_" * 8 + "\n\n"
    assert [tree.text for tree in writer.parse_conllu(f"# newdoc\n{row}" * 2)] == ["Hello"] * 2
    assert "Cause_NS" in [relation.name for relation in writer.relations()]


def test_a_list_past_the_limits_of_one_request_is_batched_and_fails_by_item():
    parser = rhetor.Parser("open", limits={"max_edus": 20, "max_requests": 1})
    texts = [conftest.prose(2, seed) for seed in range(40)]
    assert parser.parse(iter(texts)) == [parser.parse(text) for text in texts]
    assert parser.parse([]) == []
    mixed = [texts[0], " ", None, "\ud800", texts[1]]
    first, *errors, last = parser.parse(mixed, keep_errors=True)
    assert [first, last] == parser.parse(texts[:2])
    assert all(isinstance(error, rhetor.InvalidError) for error in errors)
    with pytest.raises(ValueError, match="text: is empty.*\nin item 1"):
        parser.parse(mixed)


def test_it_completes_composes_and_punctuates(writer):
    prompts = ["We stayed at home,", "The plan looked cheap,"]
    answers = writer.complete(prompts, ["cause", "contrast"])
    assert answers == [writer.complete(prompt, ["cause", "contrast"]) for prompt in prompts]
    assert [choice.relation for choice in answers[0].choices] == ["Cause", "Contrast"]
    passage = writer.compose({"relation": "cause", "left": {"text": prompts[0]}, "right": {}})
    assert passage.text == f"{prompts[0]} {passage.edus[1].text}" and passage.nodes[0].satisfied

    punctuator = rhetor.Punctuator()
    assert [own.text for own in punctuator.punctuate(["el tren llegó tarde"], "es")] == [
        "El tren llegó tarde."
    ]
    assert punctuator.punctuate_words(["他", "住", "在", "北京"], "zh").text == "他住在北京。"
    text = "My brother, a doctor, lives here."
    assert "[, a doctor ,]" in punctuator.analyze(text).underlying
    assert punctuator.rephrase(text, delete=["a doctor"]).text == "My brother lives here."


@pytest.mark.parametrize(
    ("call", "field"),
    [
        (lambda writer: writer.complete("It snowed,", top_p=2), "top_p"),
        (lambda writer: writer.complete("It snowed,", top_q=1), "top_q"),
        (lambda writer: writer.complete("It snowed,", "nonsense"), "relation"),
        (lambda writer: writer.parse(TEXT).write("pdf"), "format"),
        (lambda _: rhetor.Parser(device="tpu").load(), "device"),
        (lambda _: rhetor.Parser(limits={"max_edus": 0}).load(), "max_edus"),
    ],
)
def test_an_error_names_its_field_and_survives_pickling(writer, call, field):
    with pytest.raises(rhetor.InvalidError) as caught:
        call(writer)
    assert pickle.loads(pickle.dumps(caught.value)).field == field


def test_a_missing_model_is_a_load_error(tmp_path):
    with pytest.raises(rhetor.LoadError, match="none.safetensors"):
        rhetor.Parser(tmp_path / "none.safetensors").load()


def test_other_threads_run_during_a_call_and_an_interrupt_ends_it(writer):
    # Nothing but the timer's thread can end this call, which would take minutes.
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        writer.parse([conftest.prose(5000)] * 20)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(writer.parse, [TEXT] * 8)) == [writer.parse(TEXT)] * 8


def test_it_pickles_as_its_settings_and_works_after_a_fork():
    parser = rhetor.Parser("open", threads=1).load()
    assert len(pickle.dumps(parser)) < 300
    tree = parser.parse(TEXT)
    assert pickle.loads(pickle.dumps(parser)).parse(TEXT) == tree
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=lambda: sys.exit(parser.parse(TEXT) != tree), daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_the_stubs_type_the_manuals_example(tmp_path):
    wrong = "rhetor.Parser().parse(['a'])[0].nodes[0].relation + 1\n"
    (tmp_path / "use.py").write_text(EXAMPLES[0] + wrong)
    command = [sys.executable, "-m", "mypy", "--strict", "use.py"]
    report = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=False
    ).stdout
    assert '("str" and "int")' in report and "Found 1 error" in report
