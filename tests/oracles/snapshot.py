"""Writes transformers' f32 outputs for the default models, which `cargo test` compares with ours."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).parent
LINES = (HERE / "../../benches/prompts.txt").read_text().splitlines()
TEXTS = ["We stayed in, because it snowed.", "Llovió, así que 我们没有出门。", ". ".join(LINES * 2)]


def sample(name, loader, output, encode):
    """Each text's tokens, and about 6,000 of its outputs at an even step."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = loader.from_pretrained(name, dtype=torch.float32).eval()
    for index, text in enumerate(TEXTS):
        ids = torch.tensor(tokenizer(text, **encode).input_ids)
        with torch.no_grad():
            values = model(ids[None])[output].flatten()
        step = len(values) // 6000 | 1
        yield f"{output}.{index}.ids", ids
        yield f"{output}.{index}.step", torch.tensor([step])
        yield f"{output}.{index}.values", values[::step].contiguous()


if __name__ == "__main__":
    bare = {"add_special_tokens": False}
    tensors = [
        *sample("FacebookAI/xlm-roberta-base", AutoModel, "last_hidden_state", bare),
        *sample("HuggingFaceTB/SmolLM2-360M", AutoModelForCausalLM, "logits", {}),
    ]
    save_file(dict(tensors), HERE / "transformers.safetensors")
