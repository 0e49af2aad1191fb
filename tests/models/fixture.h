#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/temporary_folder.h"
#include "checkpoint/safetensors_writer.h"
#include "models/registry.h"

// The checkpoints that tests/fixtures/make_models.py builds, and a way to run them.
namespace tokenmill {

inline constexpr StepLimits kTestLimits{.rows = 1000, .positions = 1000};

// What Transformers computes, in float32, for a checkpoint with some changes to its config.
struct LogitsCase {
  std::filesystem::path folder;
  std::string name;
  std::string changes;
  std::vector<TokenId> tokens;
  std::vector<int> positions;
  std::vector<float> logits;  // [positions][vocab_size]

  ModelConfig config() const { return read_model_config(folder, changes); }
};

std::filesystem::path fixture_folder(const std::string& model);
std::vector<LogitsCase> cases_of(const std::string& model);
inline LogitsCase plain_case(const std::string& model) { return cases_of(model).front(); }

// "reference", then each instruction set that runs here.
std::vector<std::string> backend_names();
std::unique_ptr<Backend> make_backend(const std::string& name, bool allow_bf16_inputs = false);

struct RunOptions {
  KvFormat kv_format = KvFormat::f32;
  int chunk_rows = kTestLimits.rows;
  bool guard_key_outliers = true;
};

// The logits at the case's positions. Pages are used in descending order.
std::vector<float> run(Model& model, Backend& backend, const LogitsCase& input,
                       const RunOptions& options = {});

// Infinite if either side has a NaN.
float largest_difference(const std::vector<float>& left, const std::vector<float>& right);

// A copy of a single-file fixture, to edit.
class EditedModel {
 public:
  explicit EditedModel(const std::string& model);

  // An RFC 7386 merge patch, in which null removes a key.
  void patch_config(const std::string& patch);
  // Saves `tensors` first.
  ModelConfig config() const;

  TemporaryFolder folder;
  TestTensors tensors;
};

}  // namespace tokenmill
