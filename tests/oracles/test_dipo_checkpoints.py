"""dipo writes small random parsers, and both programs parse the same texts with them."""

import dataclasses
import json
import os
import subprocess

import pytest
import torch
from conftest import parse, prose, rhetor
from dipo.common.training import save_checkpoint
from dipo.rst.parsers.dmrst.configuration_dmrst import DMRSTConfig
from dipo.rst.parsers.dmrst.modeling_dmrst import DMRSTParser
from service import BINARY

TEXTS = [
    prose(3),
    prose(130, seed=1),
    prose(4, seed=2) + "\n\n" + prose(4, seed=3),
    "因为昨天下了大雪，我们没有出门。 今天天气很好，所以孩子们在花园里堆雪人。",
]
VARIANTS = {
    "defaults": {},
    "fixed windows": {"encoder_window_size": 300, "attention_type": "biaffine"},
    "last EDU": {"label_input_pooling": "last_edu", "classifier_use_bias": False},
    "characters": {"split_cjk_tokens": True, "segmentation": {"scheme": "BIE"}},
    "BO": {"segmentation": {"scheme": "BO", "loss": "ce"}},
    "EO and LoRA": {
        "segmentation": {"scheme": "EO"},
        "peft": {"r": 4, "alpha": 6},
        "freeze_embeddings": False,
        "freeze_encoder_layers": 0,
    },
}


def saved_parser(encoder, path, changes):
    relations = [["cause", "rst"], ["joint", "multinuc"], ["contrast", "rst"]]
    settings = {"train_dir": "", "dev_dir": "", "model_name": str(encoder), "segmentation": {}}
    config = DMRSTConfig.from_dict({**settings, "relation_types": relations, **changes})
    torch.manual_seed(1)
    model = DMRSTParser(config).eval()
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "lora_" in name or not name.startswith("encoder."):
                weight += 0.2 * torch.randn_like(weight)
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda _: 1.0)
    config = dataclasses.asdict(config)
    save_checkpoint(str(path), model, optimizer, scheduler, config=config, parser_kind="dmrst")
    return model


@pytest.mark.parametrize("variant", VARIANTS)
def test_equal_edus_trees_and_probabilities(variant, tiny_encoder, tmp_path):
    model = saved_parser(tiny_encoder, tmp_path / "best_model.pt", VARIANTS[variant])
    logits = []
    model.label_classifier.register_forward_hook(lambda *call: logits.append(call[2][0]))
    lines = "".join(json.dumps({"text": text}) + "\n" for text in TEXTS)
    output = rhetor("parse", "--jsonl", "--precision=f32", "--parser", tmp_path, text=lines)
    for text, line in zip(TEXTS, output.splitlines(), strict=True):
        logits.clear()
        theirs, ours = model.predict_from_text(text), json.loads(line)
        assert [edu["text"] for edu in ours["edus"]] == theirs.edu_strings
        splits = [(*node["left"], *node["right"], node["relation"]) for node in ours["nodes"]]
        assert sorted(splits) == sorted(
            (left[0], left[1] - 1, right[0], right[1] - 1, f"{name}_{nuclearity}")
            for (left, right), nuclearity, name in theirs.spans_with_ranges()
        )
        expected = [row.softmax(-1).max().item() for row in logits]
        assert [node["probability"] for node in ours["nodes"]] == pytest.approx(expected, abs=1e-3)


def test_steering_with_a_dipo_parser(tiny_encoder, tmp_path):
    saved_parser(tiny_encoder, tmp_path / "run.pt", {})
    flags = ["--parser", tmp_path / "run.pt", "--model=HuggingFaceTB/SmolLM2-135M", "--json"]
    choice = json.loads(rhetor("complete", "It rained,", "-r", "Cause", *flags))["choices"][0]
    assert choice["relation"] == "cause"
    assert choice["text"].startswith(" ")


@pytest.mark.parametrize("zipped", [True, False])
def test_the_authors_layout_in_both_file_formats(zipped, tiny_encoder, tmp_path):
    """The same network as dipo's with fixed windows, under the authors' names and 42 labels."""
    changes = {"encoder_window_size": 300, "relation_types": [[f"r{n}", "rst"] for n in range(21)]}
    model = saved_parser(tiny_encoder, tmp_path / "best_model.pt", changes)
    names = {
        "encoder.": "encoder.language_model.",
        "layer_norm.": "encoder.layer_norm.",
        "doc_gru.": "encoder.doc_gru_enc.",
        "reduce_dim.": "encoder.reduce_dim_layer.",
        "decoder.": "decoder.gru.",
        "segmenter.": "segmenter.",
        "label_classifier.proj_": "getlabel.labelspace_",
        "label_classifier.bilinear": "getlabel.weight_bilateral",
        "label_classifier.linear_": "getlabel.weight_",
    }
    state = {
        new + name.removeprefix(old): tensor
        for name, tensor in model.state_dict().items()
        for old, new in names.items()
        if name.startswith(old)
    }
    path = tmp_path / "multi_all_checkpoint.torchsave"
    torch.save(state, path, _use_new_zipfile_serialization=zipped)
    ours = parse(TEXTS[1], "--parser", path, "--encoder", tiny_encoder)
    twin = parse(TEXTS[1], "--parser", tmp_path)
    for tree in (ours, twin):
        for node in tree["nodes"]:
            del node["relation"]
    assert len(ours["nodes"]) > 20
    assert ours == twin


def test_loading_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"weight": MakesFolder()}, tmp_path / "odd.pt")
    command = [BINARY, "parse", "--text=Hello.", "--parser", tmp_path / "odd.pt"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "odd.pt" in done.stderr
    assert not (tmp_path / "made").exists()
