#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "base/files.h"
#include "checkpoint/safetensors.h"
#include "models/fixture.h"

// The checkpoints that tests/fixtures/make_ascend.py has msModelSlim write.
namespace tokenmill {

// For inputs in int8, of which AVX2 cannot use the whole range. Logits have a spread of about 2.
inline constexpr float kRoundedInputsTolerance = 0.5;

inline std::filesystem::path ascend_folder(const std::string& name = "") {
  return "tests/fixtures/ascend/" + name;
}

inline TestTensors read_tensors(const std::filesystem::path& path) {
  TestTensors tensors;
  const MappedFile file(path);
  for (const StoredTensor& tensor : parse_safetensors(file.bytes())) {
    const std::string bytes(reinterpret_cast<const char*>(tensor.data.data()), tensor.data.size());
    tensors[tensor.name] = {tensor.dtype, tensor.shape, bytes};
  }
  return tensors;
}

inline std::vector<float> floats_in(const TestTensor& tensor) {
  check(tensor.dtype == "F32", "a float32 tensor");
  std::vector<float> values(tensor.bytes.size() / sizeof(float));
  std::memcpy(values.data(), tensor.bytes.data(), tensor.bytes.size());
  return values;
}

// At every position of the tokens that the tool ran for the fixture `name`.
inline std::vector<float> ascend_logits(const std::string& name, const ModelConfig& config,
                                        const std::string& backend_name = "reference",
                                        const RunOptions& options = {},
                                        std::optional<WeightFormat> quantization = {}) {
  LogitsCase input;
  const TestTensors expected = read_tensors(ascend_folder(name) / "expected.safetensors");
  for (const float token : floats_in(expected.at("tokens"))) {
    input.positions.push_back(static_cast<int>(input.tokens.size()));
    input.tokens.push_back(static_cast<TokenId>(token));
  }
  const auto backend = make_backend(backend_name);
  const LoadedModel loaded =
      load_model(config, *backend, {.quantization = quantization, .limits = kTestLimits});
  return run(*loaded.model, *backend, input, options);
}

}  // namespace tokenmill
