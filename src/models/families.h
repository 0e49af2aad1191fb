#pragma once

#include "checkpoint/config.h"
#include "models/decoder.h"

// Each family reads its config.json into the shape of a decoder. architectures.cpp lists them.
namespace tokenmill {

DecoderShape read_chatglm(const Config& config);
DecoderShape read_deepseek_v2(const Config& stated);
DecoderShape read_deepseek_v3(const Config& stated);
DecoderShape read_gemma2(const Config& stated);
DecoderShape read_gemma3(const Config& stated);
DecoderShape read_gemma3_without_vision(const Config& config);
DecoderShape read_glm(const Config& stated);
DecoderShape read_glm4(const Config& config);
DecoderShape read_gpt2(const Config& stated);
DecoderShape read_granite(const Config& config);
DecoderShape read_llama(const Config& config);
DecoderShape read_mistral(const Config& stated);
DecoderShape read_mixtral(const Config& stated);
DecoderShape read_phi3(const Config& stated);
DecoderShape read_qwen2(const Config& config);
DecoderShape read_qwen2_moe(const Config& config);
DecoderShape read_qwen3(const Config& stated);
DecoderShape read_qwen3_moe(const Config& config);
DecoderShape read_smollm3(const Config& stated);

}  // namespace tokenmill
