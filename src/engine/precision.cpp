#include "engine/precision.h"

#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "checkpoint/quantized/saved_format.h"
#include "models/registry.h"

namespace tokenmill {
namespace {

Precision precision_of(EngineOptions::Dtype dtype) {
  switch (dtype) {
    using enum EngineOptions::Dtype;
    case float16:
      return {.narrow_to = FloatType::f16, .kv_format = KvFormat::f16, .allow_bf16_inputs = false};
    case bfloat16:
      return {.narrow_to = FloatType::bf16, .kv_format = KvFormat::bf16};
    case float32:
      return {.kv_format = KvFormat::f32, .allow_bf16_inputs = false};
    case automatic:
      break;
  }
  return {};
}

using Quantization = EngineOptions::Quantization;

// A value of --quantization either is applied at load, or names the method of the saved weights.
struct Meaning {
  Quantization value;
  std::string_view word;
  std::optional<WeightFormat> at_load;
  std::string_view method;
};

constexpr Meaning kMeanings[] = {
    {Quantization::none, "none"},
    {Quantization::int8, "int8", WeightFormat::int8},
    {Quantization::mxfp6, "mxfp6", WeightFormat::mxfp6},
    {Quantization::int4, "int4", WeightFormat::int4},
    {Quantization::awq, "awq", {}, "awq"},
    {Quantization::awq_marlin, "awq_marlin", {}, "awq"},
    {Quantization::gptq, "gptq", {}, "gptq"},
    {Quantization::gptq_marlin, "gptq_marlin", {}, "gptq"},
    {Quantization::fp8, "fp8", {}, "fp8"},
    {Quantization::mxfp4, "mxfp4", {}, "mxfp4"},
    {Quantization::compressed_tensors, "compressed-tensors", {}, "compressed-tensors"},
    {Quantization::ascend, "ascend", {}, "ascend"},
    {Quantization::gguf, "gguf", {}, "gguf"},
};

const Meaning& meaning_of(Quantization value) {
  const auto* meaning = std::ranges::find(kMeanings, value, &Meaning::value);
  check(meaning != std::end(kMeanings), "a meaning for each value of --quantization");
  return *meaning;
}

// Only mxfp6 applies to quantized weights too, as it does on Qualcomm's cards.
bool applies_to(const Meaning& asked, const ModelConfig& model) {
  return asked.at_load && (!is_quantized(model) || asked.at_load == WeightFormat::mxfp6);
}

std::optional<KvFormat> format_of(EngineOptions::KvCacheDtype dtype) {
  switch (dtype) {
    using enum EngineOptions::KvCacheDtype;
    case float16:
      return KvFormat::f16;
    case bfloat16:
      return KvFormat::bf16;
    case float32:
      return KvFormat::f32;
    case mxint8:
      return KvFormat::mxint8;
    case automatic:
      break;
  }
  return std::nullopt;
}

}  // namespace

Precision choose_precision(const EngineOptions& options) {
  Precision precision = precision_of(options.dtype);
  precision.quantization = meaning_of(options.quantization).at_load;
  if (const auto format = format_of(options.kv_cache_dtype)) precision.kv_format = format;
  return precision;
}

bool is_quantized(const ModelConfig& model) {
  return model.saved_format && !model.saved_format->holds_floats;
}

void check_quantization(Quantization asked, const ModelConfig& model) {
  const Meaning& meaning = meaning_of(asked);
  const SavedFormat* saved = model.saved_format.get();
  if (asked == Quantization::none || applies_to(meaning, model)) return;
  if (saved != nullptr && saved->method == meaning.method) return;
  if (is_quantized(model)) {
    throw Error(
        "--quantization {} contradicts {}, which is quantized with {}: drop the option, as the "
        "format is detected",
        meaning.word, model.folder.string(), saved->description());
  }
  throw Error(
      "--quantization {} contradicts {}, which is unquantized: drop the option, or use int8, mxfp6 "
      "or int4 to quantize it at load",
      meaning.word, model.folder.string());
}

Quantization inherit_quantization(Quantization target, const ModelConfig& draft) {
  return applies_to(meaning_of(target), draft) ? target : Quantization::none;
}

}  // namespace tokenmill
