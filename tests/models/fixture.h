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

// Tolerances bound the largest error of any logit. The fixtures' logits have a spread of about 2.
// In float32 only the order of sums and the last bit of a rotary frequency differ.
inline constexpr float kFloat32Tolerance = 1e-3;
// Run in bfloat16, Transformers itself is off by 0.16 on tiny-llama.
inline constexpr float k16BitTolerance = 0.3;
// These only catch gross faults. `tokenmill eval` measures the formats on a real model.
inline constexpr float kInt8Tolerance = 1;
inline constexpr float kMxfp6Tolerance = 2;

// What Transformers computes, in float32, for a checkpoint with some changes to its config.
struct LogitsCase {
  std::filesystem::path folder;
  std::string name;
  std::string changes;
  std::vector<TokenId> tokens;
  std::vector<int> positions;
  std::vector<float> logits;  // A row for each position. For a model with no head, its states.

  ModelConfig config() const { return read_model_config(folder, changes); }
};

std::filesystem::path fixture_folder(const std::string& model);
// Every folder that has an expected.f32.
std::vector<std::string> decoder_fixtures();
std::vector<LogitsCase> cases_of(const std::string& model);
inline LogitsCase plain_case(const std::string& model) { return cases_of(model).front(); }

// "reference", then each instruction set that runs here.
std::vector<std::string> backend_names();
std::unique_ptr<Backend> make_backend(const std::string& name, bool allow_bf16_inputs = false);

struct RunOptions {
  KvFormat kv_format = KvFormat::f32;
  int chunk_rows = kTestLimits.rows;
  bool guard_key_outliers = true;
  bool reads_states = false;
};

// Appends the next `rows` tokens of `input`, from `first` on, to a step. The sequence's pages
// descend from just below `end_page`, and those behind a window are left out.
void add_span(const LogitsCase& input, int first, int rows, const CacheSpec& spec, PageId end_page,
              StepPlan& plan);
int pages_for(const LogitsCase& input, const CacheSpec& spec);

// Runs a step, and returns the results of its logit rows.
std::vector<float> run_step(Model& model, const StepPlan& plan, KvCache& cache,
                            bool reads_states = false);

// The logits at the case's positions.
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
  // Renames the tensors that start with `from`.
  void replace_prefix(const std::string& from, const std::string& to);
  // Saves `tensors` first.
  ModelConfig config() const;

  TemporaryFolder folder;
  TestTensors tensors;
};

}  // namespace tokenmill
