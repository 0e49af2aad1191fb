#include "checkpoint/gguf/architectures.h"

#include <fmt/format.h>

#include <optional>
#include <string>
#include <vector>

namespace tokenmill::gguf {
namespace {

// Mistral and Mixtral are stored as llama.
constexpr Architecture kArchitectures[] = {
    {.name = "gemma2", .stem = "Gemma2", .is_gemma = true},
    {.name = "gemma3", .stem = "Gemma3", .is_gemma = true},
    {.name = "llama", .stem = "Llama", .interleaves_heads = true},
    {.name = "qwen2", .stem = "Qwen2"},
    {.name = "qwen2moe", .stem = "Qwen2Moe", .renormalizes_experts = false},
    {.name = "qwen3", .stem = "Qwen3"},
    {.name = "qwen3moe", .stem = "Qwen3Moe"},
};

}  // namespace

const Architecture& architecture_of(const Header& header) {
  const Config& settings = header.settings();
  const std::string kind = settings.find<std::string>("general.type").value_or("model");
  if (kind != "model") {
    throw Error("{} is not a language model: its general.type is {}", header.file_name(), kind);
  }
  const std::optional<std::string> name = settings.find<std::string>("general.architecture");
  if (!name) settings.reject("general.architecture", "is missing");
  std::vector<std::string_view> known;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == *name) return architecture;
    known.push_back(architecture.name);
  }
  settings.reject("general.architecture",
                  fmt::format("{:.80} is not supported in GGUF files (these are: {})", *name,
                              fmt::join(known, ", ")));
}

}  // namespace tokenmill::gguf
