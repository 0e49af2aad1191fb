// Prints what four LoRA adapters, on every projection and mixed in one batch, add to a step.

#include <tuple>

#include "../tests/base/temporary_folder.h"
#include "../tests/checkpoint/safetensors_writer.h"
#include "dummy_layers.h"
#include "run.h"
#include "timing.h"

namespace tokenmill::bench {
namespace {

constexpr int kAdapters = 4;
constexpr StepLimits kLimits{.rows = 512, .positions = 256};
constexpr int kContextTokens = 127;
constexpr int kMostSequences = 64;

struct Workload {
  const char* name;
  int sequences;
  int first_position;
  int rows_each;
  int rounds;
};

constexpr Workload kWorkloads[] = {{"decode", 4, kContextTokens, 1, 41},
                                   {"decode", 16, kContextTokens, 1, 31},
                                   {"decode", kMostSequences, kContextTokens, 1, 15},
                                   {"prefill", 4, 0, 128, 5}};

// For modules named as Llama's are. The values do not matter to the speed.
void write_adapter(const TemporaryFolder& folder, const ModelConfig& config,
                   const CacheShape& shape, uint64_t rank) {
  const uint64_t hidden = config.json->at("hidden_size");
  const uint64_t inner = config.json->at("intermediate_size");
  const uint64_t queries = static_cast<uint64_t>(shape.query_heads) * shape.head_width;
  const uint64_t keys = static_cast<uint64_t>(shape.kv_heads) * shape.head_width;
  const std::tuple<const char*, uint64_t, uint64_t> modules[] = {
      {"self_attn.q_proj", hidden, queries}, {"self_attn.k_proj", hidden, keys},
      {"self_attn.v_proj", hidden, keys},    {"self_attn.o_proj", queries, hidden},
      {"mlp.gate_proj", hidden, inner},      {"mlp.up_proj", hidden, inner},
      {"mlp.down_proj", inner, hidden}};
  const auto filled = [](uint64_t rows, uint64_t columns) {
    return f32_tensor({rows, columns}, std::vector(rows * columns, 1e-3F));
  };
  TestTensors tensors;
  for (int layer = 0; layer < shape.layers; ++layer) {
    for (const auto& [module, inputs, outputs] : modules) {
      const std::string name = fmt::format("base_model.model.model.layers.{}.{}", layer, module);
      tensors[name + ".lora_A.weight"] = filled(rank, inputs);
      tensors[name + ".lora_B.weight"] = filled(outputs, rank);
    }
  }
  folder.write("adapter_model.safetensors", safetensors_file(tensors));
  folder.write("adapter_config.json", dump_json({{"r", rank}, {"lora_alpha", rank}}));
}

void compare(Model& model, KvCache& cache, const Workload& workload) {
  const StepPlan plain = even_step(workload.sequences, workload.first_position, workload.rows_each);
  StepPlan adapted = plain;
  for (int i = 0; i < workload.sequences; ++i) adapted.sequences[i].adapter = i % kAdapters;
  const auto steps_per_second = [&](const StepPlan& plan) {
    return 1 / seconds_of([&] { model.forward(plan, cache); });
  };
  steps_per_second(adapted);  // Touches all memory once.
  const Share share = measure_share(
      workload.rounds, [&] { return steps_per_second(adapted); },
      [&] { return steps_per_second(plain); });
  fmt::print("{:7} {:2} x {:3} rows: {:7.2f} ms a step, {:+.1f}% for the adapters\n", workload.name,
             workload.sequences, workload.rows_each, 1e3 / share.rate,
             100 * (1 / share.of_ceiling - 1));
}

int run(int argc, char** argv) {
  CLI::App app("Times random layers of a Llama-like model with four adapters and with none");
  MachineOptions machine(app);
  DummyLayers layers(app);
  int rank = 16;
  app.add_option("--rank", rank)->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  ThreadPool pool(machine.threads);
  const auto backend = make_cpu_backend(pool, {machine.isa});
  const ModelConfig config = layers.config();
  const auto model = layers.load(config, *backend, kLimits);
  const TemporaryFolder folder;
  write_adapter(folder, config, model->cache_shape(), rank);
  for (AdapterId id = 0; id < kAdapters; ++id) model->load_adapter(id, folder.path(), rank);

  const auto cache =
      backend->make_cache({model->cache_shape(), backend->native_kv_format()},
                          kMostSequences * kLimits.positions / kPageTokenMultiple, kLimits);
  for (const Workload& workload : kWorkloads) compare(*model, *cache, workload);
  return 0;
}

}  // namespace
}  // namespace tokenmill::bench

int main(int argc, char** argv) {
  return tokenmill::bench::run_main(tokenmill::bench::run, argc, argv);
}
