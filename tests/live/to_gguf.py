# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf==0.19.0", "huggingface-hub", "numpy"]
# ///
"""Download a SmolLM2 model and write it as GGUF: to_gguf.py REPOSITORY OUT.gguf

conda-forge's llama.cpp comes without a converter, and llama.cpp's own needs torch.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def describe_model(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def describe_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_bos_token_id(ids["<|im_start|>"])
    writer.add_eos_token_id(ids["<|im_end|>"])
    writer.add_add_bos_token(False)


def read_tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each tensor of a safetensors file as raw bits, since numpy has no bfloat16."""
    content = np.memmap(path, mode="r")
    body = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:body].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}, and only BF16 can be converted")
        start, end = entry["data_offsets"]
        yield name, content[body + start : body + end].view("<u2").reshape(entry["shape"])


def interleave(weights: np.ndarray, heads: int) -> np.ndarray:
    """llama.cpp rotates neighbouring rows of a head, where transformers rotates its two halves."""
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def add_weights(writer: gguf.GGUFWriter, config: dict, path: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, bits in read_tensors(path):
        if "q_proj" in name:
            bits = interleave(bits, config["num_attention_heads"])
        elif "k_proj" in name:
            bits = interleave(bits, config["num_key_value_heads"])
        target = names.get_name(name, try_suffixes=(".weight",))
        if bits.ndim == 1:
            # Norms must be float32, of which bfloat16 is the upper half.
            writer.add_tensor(target, (bits.astype("<u4") << 16).view("<f4"))
        else:
            writer.add_tensor(target, bits.view("u1"), raw_dtype=gguf.GGMLQuantizationType.BF16)


def convert(repository: str, output: Path) -> None:
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        config_file, tokenizer_file, weights_file = (
            Path(hf_hub_download(repository, name, local_dir=folder))
            for name in ("config.json", "tokenizer.json", "model.safetensors")
        )
        config = json.loads(config_file.read_bytes())
        writer = gguf.GGUFWriter(output, "llama")
        describe_model(writer, config)
        describe_tokenizer(writer, json.loads(tokenizer_file.read_bytes()))
        add_weights(writer, config, weights_file)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
