"""Outside tools read rhetor's files back to the tree that rhetor meant."""

import csv

import pytest
from conftest import prose
from dipo.rst.data.reader import read_rst_file
from rst2dep import make_rsd, rsd2rs3
from rst2dep.dep2rst import conllu2rsd
from service import Service

TEXTS = [
    "We stayed in, because it snowed.",
    'Tom & Ann said that "a < b" (or so we heard), but Joe disagreed, although he knew little.',
    *(prose(25, seed) for seed in range(4)),
]


@pytest.fixture(scope="module")
def service():
    with Service("--model=none") as running:
        yield running


def dipo_tree(path, rs3):
    path.write_text(rs3)
    tree = read_rst_file(str(path))
    return tree.edu_strings, sorted(
        ([left[0], left[1] - 1], [right[0], right[1] - 1], f"{name}_{nuclearity}")
        for (left, right), nuclearity, name in tree.spans_with_ranges()
    )


def dependencies(rsd):
    rows = [line.split("\t") for line in rsd.strip().splitlines()]
    return [(row[0], row[6], row[7]) for row in rows]


@pytest.mark.parametrize("text", TEXTS)
def test_dipo_reads_rs3(service, text, tmp_path):
    tree = service.json("/parse", {"text": text})
    rs3 = service.call("/parse", {"text": text, "format": "rs3"})
    edus, nodes = dipo_tree(tmp_path / "tree.rs3", rs3)
    assert edus == [edu["text"] for edu in tree["edus"]]
    assert nodes == sorted((n["left"], n["right"], n["relation"]) for n in tree["nodes"])


@pytest.mark.parametrize("text", TEXTS)
def test_rst2dep_finds_the_same_dependencies_in_rs3_and_rsd(service, text):
    rs3, rsd = (service.call("/parse", {"text": text, "format": name}) for name in ("rs3", "rsd"))
    assert dependencies(make_rsd(rs3, "", as_text=True)) == dependencies(rsd)
    assert dependencies(make_rsd(rsd2rs3(rsd), "", as_text=True)) == dependencies(rsd)


@pytest.mark.parametrize("text", TEXTS)
def test_rst2dep_reads_the_same_dependencies_and_senses_from_conllu(service, text):
    conllu = service.call("/parse", {"text": text, "format": "conllu"})
    rsd = service.call("/parse", {"text": text, "format": "rsd", "labels": "sense"})
    assert dependencies(conllu2rsd(conllu)) == dependencies(rsd)


def test_a_table_holds_each_nodes_texts_sense_and_signals(service):
    text = TEXTS[1]
    tree = service.json("/parse", {"text": text})
    table = service.call("/parse", {"text": text, "format": "tsv"})
    rows = csv.DictReader(table.splitlines(), dialect="excel-tab")
    for row, node in zip(rows, tree["nodes"], strict=True):
        for side in ("left", "right"):
            first, last = (tree["edus"][at] for at in node[side])
            assert row[f"{side}_text"] == text[first["start"] : last["end"]]
        signals = " … ".join(text[one["start"] : one["end"]] for one in node["signals"])
        assert (row["sense"], row["signals"]) == (node["sense"], signals)
