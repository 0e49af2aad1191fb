#pragma once

#include <string_view>

#include "checkpoint/gguf/file.h"

namespace tokenmill::gguf {

// How llama.cpp's converter stores one of the families that we run.
struct Architecture {
  std::string_view name;  // general.architecture, which also starts the model's keys.
  std::string_view stem;  // Of the class in Transformers.
  // The rows of each query and key head are reordered, so that neighbours rotate together.
  bool interleaves_heads = false;
  // Norms hold the gain itself, where Transformers has the gain less 1. Blocks end in a norm.
  bool is_gemma = false;
  bool renormalizes_experts = true;
};

// Throws Error if the file is not a model of a family that we run.
const Architecture& architecture_of(const Header& header);

// Divides the rotary frequencies. It is read with the config, not with the weights.
inline constexpr const char* kRotaryDivisors = "rope_freqs.weight";

}  // namespace tokenmill::gguf
