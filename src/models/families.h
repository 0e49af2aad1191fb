#pragma once

#include <optional>

#include "checkpoint/config.h"
#include "models/decoder.h"

// Each family reads its config.json into the shape of a decoder. registry.cpp lists them.
namespace tokenmill {

// The keys that Llama and its descendants share. It sets no biases and no window.
DecoderShape read_llama_like(const Config& config, std::optional<int> default_head_width = {});

// Mistral's and Qwen's sliding_window.
std::optional<int> read_sliding_window(const Config& config);

DecoderShape read_llama(const Config& config);
DecoderShape read_mistral(const Config& config);
DecoderShape read_qwen2(const Config& config);
DecoderShape read_qwen3(const Config& config);

}  // namespace tokenmill
