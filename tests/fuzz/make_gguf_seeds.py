"""Writes corpus/gguf: files so small that most mutations fall in their headers."""

from pathlib import Path

import gguf
import numpy as np

CORPUS = Path(__file__).parent / "corpus/gguf"
Type = gguf.GGMLQuantizationType


def start(name: str, architecture: str, tokenizer: str) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(CORPUS / f"{name}.gguf", architecture)
    writer.add_embedding_length(4)
    writer.add_feed_forward_length(4)
    writer.add_block_count(1)
    writer.add_context_length(64)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model(tokenizer)
    writer.add_token_list(["<s>", "<|im_end|>", "a", "b", "ab", "<0x0A>", "[PAD]"])
    writer.add_token_types([3, 3, 1, 1, 1, 6, 5])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(1)
    writer.add_tensor("token_embd.weight", np.ones((2, 4), np.float16))
    return writer


def add_blocks(writer: gguf.GGUFWriter, name: str, kind: Type, *rows: int) -> None:
    writer.add_tensor(
        name, np.ones((*rows, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8), raw_dtype=kind
    )


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_llama() -> None:
    writer = start("llama", "llama", "llama")
    writer.add_token_scores([0.0] * 7)
    writer.add_chat_template([{"name": name, "template": "a"} for name in ("default", "tool_use")])
    writer.add_float32("general.sampling.temp", 0.5)
    writer.add_tensor("rope_freqs.weight", np.ones(2, np.float32))
    writer.add_tensor("blk.0.attn_q.bias", np.ones(4, np.float32))
    writer.add_tensor("blk.0.attn_k.weight", np.ones((4, 4), np.float16))
    add_blocks(writer, "blk.0.attn_q.weight", Type.Q4_0, 4)
    add_blocks(writer, "blk.0.ffn_up.0.weight", Type.Q8_0, 1)
    finish(writer)


def write_experts() -> None:
    writer = start("experts", "qwen2moe", "gpt2")
    writer.add_token_merges(["a b"])
    writer.add_expert_count(2)
    writer.add_expert_used_count(1)
    writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
    writer.add_rope_scaling_factor(4)
    writer.add_uint16("split.count", 1)
    writer.add_tensor("blk.0.ffn_gate_inp_shexp.weight", np.ones(4, np.float32))
    add_blocks(writer, "blk.0.ffn_down_exps.weight", Type.Q5_1, 2, 1)
    finish(writer)


def write_gemma() -> None:
    writer = start("gemma", "gemma3", "gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_merges(["a b"])
    writer.add_sliding_window(8)
    writer.add_array("gemma3.attention.sliding_window_pattern", [True])
    writer.add_tensor("blk.0.ffn_norm.weight", np.ones(4, np.float32))
    for name, kind in [("up", Type.Q4_K), ("gate", Type.Q5_K), ("down", Type.Q6_K)]:
        add_blocks(writer, f"blk.0.ffn_{name}.weight", kind, 1)
    finish(writer)


if __name__ == "__main__":
    write_llama()
    write_experts()
    write_gemma()
