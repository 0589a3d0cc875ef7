"""The GPU's kernels, compiled for the CPU, against PyTorch."""

import ctypes
import subprocess
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from transformers.models.llama.modeling_llama import rotate_half


class Matrix(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p)]
    _fields_ += [(name, ctypes.c_uint) for name in ("rows", "cols", "stride", "is_bf16")]


def argument(value):
    if isinstance(value, int):
        return value
    return Matrix(value.data_ptr(), *value.shape, value.stride(0), value.dtype == torch.bfloat16)


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    built = tmp_path_factory.mktemp("kernels") / "kernels.so"
    flags = ["-std=c++20", "-shared", "-fPIC", "-fsanitize=alignment", "-fno-sanitize-recover"]
    source = Path(__file__).with_name("cuda_on_cpu.cpp")
    subprocess.run(["g++", *flags, source, "-o", built], check=True)
    library = ctypes.CDLL(built)
    torch.manual_seed(0)

    def run(name, *values, threads=None, block=128):
        """Returns the first of `values`, which is the output."""
        arguments = [argument(value) for value in values]
        kernel = ctypes.CFUNCTYPE(None)(lambda: library[name](*arguments))
        library.launch(kernel, -(-(threads or values[0].numel()) // block), block)
        return values[0]

    return run


def unwritten(*shape, dtype=torch.float32):
    return torch.full(shape, torch.nan, dtype=dtype)


def test_rounding_to_bf16_is_pytorchs(launch):
    row = torch.tensor(
        [[1 + 2**-8, 1 + 3 * 2**-8, -torch.inf, torch.nan, 3.4e38, *torch.randn(60)]]
    )
    out = launch("repeat_row", torch.zeros(3, 65, dtype=torch.bfloat16), row)
    assert_close(out, row.bfloat16().expand(3, -1), rtol=0, atol=0, equal_nan=True)


def test_the_gate_the_rotation_and_the_cell(launch):
    x, angles = 3 * torch.randn(5, 48), torch.randn(5, 6)
    gated = functional.silu(x[:, :24]) * x[:, 24:]
    assert_close(launch("gated_silu", unwritten(5, 24), x), gated)

    heads, both = x[:, :36].reshape(5, 3, 12), angles.repeat(1, 2)[:, None]
    turned = (heads * both.cos() + rotate_half(heads) * both.sin()).flatten(1)
    out = launch("rotary", unwritten(5, 48), x, angles.cos(), angles.sin(), 36)
    assert_close(out, torch.cat([turned, x[:, 36:]], 1))

    cell, state = torch.nn.GRUCell(48, 10).requires_grad_(False), torch.randn(5, 10)
    gates, carried = x @ cell.weight_ih.T + cell.bias_ih, state @ cell.weight_hh.T + cell.bias_hh
    assert_close(launch("gru_cell", unwritten(5, 10), gates, carried, state), cell(x, state))


@pytest.mark.parametrize("width", [7, 1500])
def test_log_softmax(launch, width):
    x = 50 * torch.randn(2, width)
    x[0, 0] = -torch.inf
    out = launch("log_softmax", unwritten(2, width), x, threads=2 * 1024, block=1024)
    assert_close(out, x.log_softmax(1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("kernel", "size"), [(64, 4), (64, 64), (128, 80), (256, 256)])
def test_attention_stores_to_the_cache_and_reads_it_in_place(launch, kernel, size, dtype):
    heads, shared, slopes = 4, 2, torch.rand(1, 4)
    cache, keys = torch.randn(20, 2 * shared * size).to(dtype), torch.randperm(20).int()
    # Two sequences, as each row's first key and number of keys.
    rows = [(0, 1), (0, 2), (2, 11)]
    plan = torch.tensor([[keys[first + count - 1], first, count] for first, count in rows]).int()
    queries, fresh = torch.randn(3, (heads + 2 * shared) * size).tensor_split([heads * size], 1)
    stored = cache.index_copy(0, plan[:, 0].long(), fresh.to(dtype))
    assert_close(launch("store", cache, fresh, plan, threads=fresh.numel()), stored, rtol=0, atol=0)

    operands = unwritten(3, heads * size), queries, cache, plan, keys[None], slopes
    out = launch(f"attend_{kernel}", *operands, threads=3 * heads * 32)
    for own, query, (first, count) in zip(out, queries, rows, strict=True):
        seen = cache[keys[first : first + count]].float().reshape(count, 2, shared, size)
        key, value = seen.permute(1, 2, 0, 3)
        expected = functional.scaled_dot_product_attention(
            query.reshape(heads, 1, size),
            key,
            value,
            attn_mask=slopes.reshape(heads, 1, 1) * torch.arange(count),
            enable_gqa=True,
        )
        assert_close(own, expected.flatten())
