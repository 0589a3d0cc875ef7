"""Other people's runtimes on the same models and cores, and the machine's own limits."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from pytorch_parser import hub_arguments
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

# As in `rhetor eval speed`.
IDS, PROMPT_TOKENS, STEPS = (100, 20_000), 16, 32
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}


def median_seconds(run: Callable[[], object], total: float = 2) -> float:
    run()
    times: list[float] = []
    while len(times) < 3 or sum(times) < total:
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def limits() -> tuple[float, float]:
    """Multiply-adds a second in oneDNN's large int8 product, and bytes a second read from memory."""
    size, values = 2048, torch.ones(1 << 28)
    left, right = torch.randint(-99, 99, (2, size, size), dtype=torch.int8)
    product = median_seconds(partial(torch._int_mm, left, right.T))
    return size**3 / product, values.nbytes / median_seconds(values.sum)


def fused_graph(model: Any) -> onnx.ModelProto:
    """An XLM-R in ONNX Runtime's own fused operators, where they are the faster."""
    nodes: list[Any] = []
    constants: list[Any] = []

    def apply(operator: str, *inputs: str | torch.Tensor, **attributes: Any) -> str:
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"constant{len(constants)}")
            if not isinstance(value, str):
                constants.append(onnx.numpy_helper.from_array(value.detach().numpy(), names[-1]))
        domain = "com.microsoft" if operator in ("Attention", "BiasGelu") else ""
        output = f"value{len(nodes)}"
        nodes.append(onnx.helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def norm(x: str, skip: str, layer: Any) -> str:
        # This pair is several times as fast as SkipLayerNormalization.
        summed = apply("Add", x, skip)
        return apply("LayerNormalization", summed, layer.weight, layer.bias, epsilon=layer.eps)

    def close(x: str, skip: str, block: Any) -> str:
        product = apply("Add", apply("MatMul", x, block.dense.weight.T), block.dense.bias)
        return norm(product, skip, block.LayerNorm)

    tables = model.embeddings
    places = tables.position_embeddings.weight[2:] + tables.token_type_embeddings.weight
    words = apply("Gather", tables.word_embeddings.weight[: IDS[1]], "ids")
    x = norm(words, apply("Gather", places, "places"), tables.LayerNorm)
    for layer in model.encoder.layer:
        own, inner = layer.attention.self, layer.intermediate.dense
        parts = (own.query, own.key, own.value)
        weight, bias = torch.cat([p.weight for p in parts]).T, torch.cat([p.bias for p in parts])
        attended = apply("Attention", x, weight, bias, num_heads=model.config.num_attention_heads)
        x = close(attended, x, layer.attention.output)
        expanded = apply("BiasGelu", apply("MatMul", x, inner.weight.T), inner.bias)
        x = close(expanded, x, layer.output)
    declare, kinds = onnx.helper.make_tensor_value_info, onnx.TensorProto
    inputs = [declare(name, kinds.INT64, ["batch", "length"]) for name in ("ids", "places")]
    output = declare(x, kinds.FLOAT, ["batch", "length", model.config.hidden_size])
    graph = onnx.helper.make_graph(nodes, "encoder", inputs, [output], constants)
    versions = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=versions, ir_version=8)


def onnx_encoder(encoder: str, cache: Path, shapes: list[tuple[int, int]]) -> list[float]:
    """Tokens a second, with dynamic int8 quantisation."""
    path = cache / "encoder.onnx"

    def feed(count: int, length: int) -> dict[str, Any]:
        ids, places = torch.randint(*IDS, (count, length)), torch.arange(length).repeat(count, 1)
        return {"ids": ids.numpy(), "places": places.numpy()}

    if not path.exists():
        model = AutoModel.from_pretrained(**hub_arguments(encoder), add_pooling_layer=False).eval()
        graph, sample = fused_graph(model), feed(2, 9)
        found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, sample)[0]
        expected = model(torch.from_numpy(sample["ids"])).last_hidden_state
        torch.testing.assert_close(torch.from_numpy(found), expected, atol=1e-3, rtol=1e-3)
        extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        operators = ["MatMul", "Attention"]
        quantize_dynamic(graph, path, operators, weight_type=QuantType.QInt8, extra_options=extra)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(
        path, options, disabled_optimizers=["SkipLayerNormFusion"]
    )
    return [
        count * length / median_seconds(partial(session.run, None, feed(count, length)))
        for count, length in shapes
    ]


def write_gguf(name: str, path: Path) -> None:
    """A Llama at Q8_0, for timing only: it has no vocabulary, and its rotary pairs are not reordered."""
    model = AutoModelForCausalLM.from_pretrained(**hub_arguments(name), dtype=torch.float32)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    for key, weight in model.named_parameters():
        for old, new in GGUF_NAMES.items():
            key = key.replace(old, new)
        kind = gguf.GGMLQuantizationType.Q8_0 if weight.dim() > 1 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(key, gguf.quantize(weight.detach().numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_decoding(model: str, cache: Path, counts: list[int]) -> list[float] | None:
    """Tokens a second: the best of three runs, with flash attention and without. None if not installed."""
    program, path = shutil.which("llama-batched-bench"), cache / "model.gguf"
    if program is None:
        return None
    if not path.exists():
        write_gguf(model, path)
    command = [program, "-m", str(path), "-c", "2048", "-t", str(torch.get_num_threads())]
    command += ["-npp", str(PROMPT_TOKENS), "-ntg", str(STEPS), "--output-format", "jsonl"]
    command += ["-npl", ",".join(map(str, 3 * counts)), "-fa"]
    runs = []
    for flash in ("on", "off"):
        done = subprocess.run([*command, flash], capture_output=True, text=True, check=True)
        lines = (done.stdout + done.stderr).splitlines()
        runs += [json.loads(line) for line in lines if line.startswith("{")]
    return [max(run["speed_tg"] for run in runs if run["pl"] == count) for count in counts]


def dmrst_seconds(checkout: Path, encoder: str, documents: list[list[str]]) -> float:
    """The authors' own code on one document at a time, with random heads and the given EDUs."""
    sys.path.insert(0, str(checkout))
    # It asks for a GPU by name.
    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_: self
    from model_depth import ParsingNet

    tokenizer = AutoTokenizer.from_pretrained(**hub_arguments(encoder))
    network = ParsingNet(
        AutoModel.from_pretrained(**hub_arguments(encoder)), bert_tokenizer=tokenizer
    )
    network.eval()
    started = time.perf_counter()
    with torch.no_grad():
        for edus in documents:
            tokens, ends = [], []
            for edu in edus:
                tokens += tokenizer.tokenize(edu)
                ends.append(len(tokens) - 1)
            unused = [[0] * (len(ends) - 1)]
            network.TestingLoss([tokens], [ends], unused, unused, True, False)
    return time.perf_counter() - started
