#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "machine.h"
#include "models/registry.h"

namespace tokenmill::bench {

// A few layers of a model, with random weights. The vocabulary is cut to next to nothing, as the
// output head would otherwise outweigh them.
struct DummyLayers {
  explicit DummyLayers(CLI::App& app) {
    app.add_option("folder", folder, "Holds a config.json")->required();
    app.add_option("--layers", layers)->check(CLI::PositiveNumber);
    app.add_option("--quantization", quantization)
        ->transform(CLI::CheckedTransformer(by_name(kWeightFormats)));
  }

  ModelConfig config(Json overrides = Json::object()) const {
    overrides["num_hidden_layers"] = layers;
    overrides["vocab_size"] = 256;
    return read_model_config(folder, dump_json(overrides));
  }

  std::unique_ptr<Model> load(const ModelConfig& model, Backend& backend,
                              const StepLimits& limits) const {
    Checkpoint checkpoint = dummy_checkpoint(model, 0);
    return load_model(model, checkpoint, backend, {.quantization = quantization, .limits = limits})
        .model;
  }

  std::string folder;
  int layers = 4;
  std::optional<WeightFormat> quantization;
};

// A step of so many sequences, each with pages of its own and one logit row.
inline StepPlan even_step(int sequences, int first_position, int rows_each) {
  const int pages_each = divide_up(first_position + rows_each, kPageTokenMultiple);
  StepPlan plan;
  for (int i = 0; i < sequences; ++i) {
    add_sequence(plan, first_position, rows_each, i * pages_each);
    plan.logit_rows.push_back((i + 1) * rows_each - 1);
  }
  return plan;
}

}  // namespace tokenmill::bench
