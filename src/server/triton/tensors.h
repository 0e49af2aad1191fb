#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/json_fields.h"
#include "server/triton/protocol.h"

// The tensors of a vLLM model, and their values. Faults are InvalidRequest.
namespace tokenmill::triton {

struct TensorSpec {
  std::string_view name;
  std::string_view datatype;
  int64_t length = 1;  // or -1 for any
};

inline constexpr std::array kInputs = {
    TensorSpec{"text_input", "BYTES"},
    TensorSpec{"image", "BYTES", -1},
    TensorSpec{"stream", "BOOL"},
    TensorSpec{"sampling_parameters", "BYTES"},
    TensorSpec{"exclude_input_in_output", "BOOL"},
    TensorSpec{"return_finish_reason", "BOOL"},
    TensorSpec{"return_cumulative_logprob", "BOOL"},
    TensorSpec{"return_logprobs", "BOOL"},
    TensorSpec{"return_num_input_tokens", "BOOL"},
    TensorSpec{"return_num_output_tokens", "BOOL"},
    TensorSpec{"embedding_request", "BYTES"},
};

inline constexpr std::array kOutputs = {
    TensorSpec{"text_output", "BYTES", -1},       TensorSpec{"finish_reason", "BYTES", -1},
    TensorSpec{"cumulative_logprob", "FP32", -1}, TensorSpec{"logprobs", "BYTES", -1},
    TensorSpec{"num_input_tokens", "UINT32"},     TensorSpec{"num_output_tokens", "UINT32", -1},
};

// Null for a name that is not there.
const TensorSpec* find_input(std::string_view name);

// Whether its type, shape and data agree with each other and with `spec`.
void check_input(const Tensor& tensor, const TensorSpec& spec);

// Of a BYTES tensor.
std::vector<std::string_view> bytes_elements(const Tensor& tensor);

// From a value, or lists of values. An object stands for its JSON text.
Tensor tensor_from_json(const TensorSpec& spec, const Field& values);

// A flat list, of an output.
Json tensor_to_json(const Tensor& tensor);

Tensor make_output(std::string name, const std::vector<std::string>& elements);
Tensor make_output(std::string name, const std::vector<float>& elements);
Tensor make_output(std::string name, const std::vector<uint32_t>& elements);

}  // namespace tokenmill::triton
