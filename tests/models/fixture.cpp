#include "models/fixture.h"

#include <cmath>
#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "base/files.h"
#include "base/json.h"
#include "base/rounding.h"
#include "checkpoint/safetensors.h"

namespace tokenmill {

std::filesystem::path fixture_folder(const std::string& model) {
  return "tests/fixtures/models/" + model;
}

std::vector<LogitsCase> cases_of(const std::string& model) {
  const std::filesystem::path folder = fixture_folder(model);
  const size_t vocab_size = read_json_file(folder / "config.json").at("vocab_size");
  const Json expected = read_json_file(folder / "expected.json");
  const MappedFile file(folder / "expected.f32");
  std::span<const std::byte> unread = file.bytes();

  std::vector<LogitsCase> cases;
  for (const auto& [name, entry] : expected.at("cases").items()) {
    LogitsCase next{folder, name, dump_json(entry.at("changes")), expected.at("tokens"),
                    entry.at("positions")};
    next.tokens.resize(next.positions.back() + 1);
    next.logits.resize(next.positions.size() * vocab_size);
    check(unread.size() >= next.logits.size() * sizeof(float), "expected.f32 is complete");
    decode_floats(FloatType::f32, unread.data(), next.logits);
    unread = unread.subspan(next.logits.size() * sizeof(float));
    cases.push_back(std::move(next));
  }
  return cases;
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names = supported_isas();
  names.insert(names.begin(), "reference");
  return names;
}

std::unique_ptr<Backend> make_backend(const std::string& name, bool allow_bf16_inputs) {
  if (name == "reference") return make_reference_backend();
  static ThreadPool pool(2);
  return make_cpu_backend(
      pool, {.isa = name, .allow_bf16_inputs = allow_bf16_inputs, .poison_unused_memory = true});
}

std::vector<float> run(Model& model, Backend& backend, const LogitsCase& input,
                       const RunOptions& options) {
  CacheSpec spec{.shape = model.cache_shape(), .format = options.kv_format};
  if (!options.guard_key_outliers) spec.shape.layers_with_key_outliers.clear();
  const int length = static_cast<int>(input.tokens.size());
  const int pages = divide_up(length, spec.page_tokens);
  const std::unique_ptr<KvCache> cache = backend.make_cache(spec, pages, kTestLimits);

  StepPlan plan{.page_tables = std::vector<PageId>(pages)};
  std::iota(plan.page_tables.rbegin(), plan.page_tables.rend(), 0);
  std::vector<float> logits;
  for (int first = 0; first < length; first += options.chunk_rows) {
    const int rows = std::min(options.chunk_rows, length - first);
    plan.tokens.assign(input.tokens.begin() + first, input.tokens.begin() + first + rows);
    plan.sequences = {{.row_count = rows, .first_position = first}};
    plan.logit_rows.clear();
    for (const int position : input.positions) {
      if (position >= first && position < first + rows) plan.logit_rows.push_back(position - first);
    }
    model.forward(plan, *cache);
    const int wanted = static_cast<int>(plan.logit_rows.size());
    for (int done = 0; done < wanted; done += kLogitSliceRows) {
      const std::span<float> slice = model.logits(done, std::min(kLogitSliceRows, wanted - done));
      logits.insert(logits.end(), slice.begin(), slice.end());
    }
  }
  return logits;
}

float largest_difference(const std::vector<float>& left, const std::vector<float>& right) {
  check(!left.empty() && left.size() == right.size(), "there are logits to compare");
  float largest = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    const float difference = std::abs(left[i] - right[i]);
    largest = std::max(largest, std::isnan(difference) ? INFINITY : difference);
  }
  return largest;
}

EditedModel::EditedModel(const std::string& model) {
  folder.write("config.json", read_text_file(fixture_folder(model) / "config.json"));
  const MappedFile file(fixture_folder(model) / "model.safetensors");
  for (const StoredTensor& tensor : parse_safetensors(file.bytes())) {
    const std::string bytes(reinterpret_cast<const char*>(tensor.data.data()), tensor.data.size());
    tensors[tensor.name] = {tensor.dtype, tensor.shape, bytes};
  }
}

void EditedModel::patch_config(const std::string& patch) {
  Json json = read_json_file(folder.path() / "config.json");
  json.merge_patch(parse_json(patch));
  folder.write("config.json", dump_json(json));
}

ModelConfig EditedModel::config() const {
  folder.write("model.safetensors", safetensors_file(tensors));
  return read_model_config(folder.path());
}

}  // namespace tokenmill
