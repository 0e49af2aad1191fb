#include "engine/precision.h"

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

std::optional<WeightFormat> format_of(EngineOptions::Quantization quantization) {
  switch (quantization) {
    using enum EngineOptions::Quantization;
    case int8:
      return WeightFormat::int8;
    case mxfp6:
      return WeightFormat::mxfp6;
    default:
      break;
  }
  return std::nullopt;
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
  precision.quantization = format_of(options.quantization);
  if (const auto format = format_of(options.kv_cache_dtype)) precision.kv_format = format;
  return precision;
}

}  // namespace tokenmill
