#include "models/fixture.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "base/files.h"
#include "base/json.h"
#include "base/rounding.h"
#include "checkpoint/safetensors.h"
#include "plan/cache_groups.h"

namespace tokenmill {

std::filesystem::path fixture_folder(const std::string& model) {
  return "tests/fixtures/models/" + model;
}

std::vector<std::string> decoder_fixtures() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(fixture_folder(""))) {
    if (exists(entry.path() / "expected.f32")) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::vector<LogitsCase> cases_of(const std::string& model) {
  const std::filesystem::path folder = fixture_folder(model);
  const Json expected = read_json_file(folder / "expected.json");
  const MappedFile file(folder / "expected.f32");
  std::span<const std::byte> unread = file.bytes();
  size_t rows = 0;
  for (const Json& entry : expected.at("cases")) rows += entry.at("positions").size();
  const size_t width = unread.size() / sizeof(float) / rows;

  std::vector<LogitsCase> cases;
  for (const auto& [name, entry] : expected.at("cases").items()) {
    LogitsCase next{folder, name, dump_json(entry.at("changes")), expected.at("tokens"),
                    entry.at("positions")};
    next.tokens.resize(next.positions.back() + 1);
    next.logits.resize(next.positions.size() * width);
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

int pages_for(const LogitsCase& input, const CacheSpec& spec) {
  return cache_groups(spec.shape).size() * divide_up<int>(input.tokens.size(), spec.page_tokens);
}

void add_span(const LogitsCase& input, int first, int rows, const CacheSpec& spec, PageId end_page,
              StepPlan& plan) {
  const SequenceSpan span{.first_row = static_cast<int>(plan.tokens.size()),
                          .row_count = rows,
                          .first_position = first,
                          .table_offset = static_cast<int>(plan.page_tables.size()),
                          .table_length = divide_up<int>(input.tokens.size(), spec.page_tokens)};
  plan.sequences.push_back(span);
  plan.tokens.insert(plan.tokens.end(), &input.tokens[first], &input.tokens[first] + rows);
  for (const int position : input.positions) {
    if (position < first || position >= first + rows) continue;
    plan.logit_rows.push_back(span.first_row + position - first);
  }
  for (const CacheGroup& group : cache_groups(spec.shape)) {
    const int passed = first_visible(first, group.window) / spec.page_tokens;
    for (int page = 0; page < span.table_length; ++page) {
      --end_page;
      plan.page_tables.push_back(page < passed ? kNoPage : end_page);
    }
  }
}

std::vector<float> run_step(Model& model, const StepPlan& plan, KvCache& cache, bool reads_states) {
  model.forward(plan, cache);
  std::vector<float> results;
  const int wanted = static_cast<int>(plan.logit_rows.size());
  for (int done = 0; done < wanted; done += kLogitSliceRows) {
    const int count = std::min(kLogitSliceRows, wanted - done);
    const auto slice = reads_states ? model.states(done, count) : model.logits(done, count);
    results.insert(results.end(), slice.begin(), slice.end());
  }
  return results;
}

std::vector<float> run(Model& model, Backend& backend, const LogitsCase& input,
                       const RunOptions& options) {
  CacheSpec spec{.shape = model.cache_shape(), .format = options.kv_format};
  if (!options.guard_key_outliers) spec.shape.layers_with_key_outliers.clear();
  const int length = static_cast<int>(input.tokens.size());
  const int pages = pages_for(input, spec);
  const std::unique_ptr<KvCache> cache = backend.make_cache(spec, pages, kTestLimits);

  std::vector<float> results;
  for (int first = 0; first < length; first += options.chunk_rows) {
    StepPlan plan;
    add_span(input, first, std::min(options.chunk_rows, length - first), spec, pages, plan);
    const std::vector<float> step = run_step(model, plan, *cache, options.reads_states);
    results.insert(results.end(), step.begin(), step.end());
  }
  return results;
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

void EditedModel::replace_prefix(const std::string& from, const std::string& to) {
  TestTensors renamed;
  for (const auto& [name, tensor] : tensors) {
    renamed[name.starts_with(from) ? to + name.substr(from.size()) : name] = tensor;
  }
  tensors = std::move(renamed);
}

ModelConfig EditedModel::config() const {
  folder.write("model.safetensors", safetensors_file(tensors));
  return read_model_config(folder.path());
}

}  // namespace tokenmill
