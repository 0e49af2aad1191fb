"""A checkpoint that says what a test tells it to, so that no test depends on a model's skill."""

import itertools
import json
import shutil

import numpy as np
from safetensors.numpy import save_file

WIDTH = 64


def write_reciter(folder, tokenizer_folder, vocab_size, chains, poisoned=()):
    """In each chain of ids, a token is followed by the next. A `poisoned` token gives NaN logits.

    The layer adds nothing, so the logits depend on the last token alone.
    """
    embedding = np.zeros((vocab_size, WIDTH), np.float32)
    head = np.zeros((vocab_size, WIDTH), np.float32)
    pairs = [pair for chain in chains for pair in itertools.pairwise(chain)]
    assert len(dict(pairs)) == len(pairs), "a token can have only one successor"
    for channel, (token, successor) in enumerate(pairs):
        embedding[token, channel] = 1
        head[successor, channel] = 8
    embedding[list(poisoned)] = np.nan

    tensors = {"model.embed_tokens.weight": embedding, "lm_head.weight": head}
    layer = "model.layers.0"
    for norm in ["model.norm", f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm"]:
        tensors[f"{norm}.weight"] = np.ones(WIDTH, np.float32)
    for block, names in {"self_attn": "qkvo", "mlp": ["gate", "up", "down"]}.items():
        for name in names:
            tensors[f"{layer}.{block}.{name}_proj.weight"] = np.zeros((WIDTH, WIDTH), np.float32)
    save_file(tensors, folder / "model.safetensors")

    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": vocab_size,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": 256,
        "tie_word_embeddings": False,
    }
    (folder / "config.json").write_text(json.dumps(config))
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(tokenizer_folder / name, folder)
    return folder
