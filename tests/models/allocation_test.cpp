#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "models/fixture.h"

namespace {
std::atomic<int> allocations = 0;
}

void* operator new(size_t size, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace tokenmill {
namespace {

void expect_no_allocation(const std::string& name, Backend& backend,
                          const char* adapter = nullptr) {
  const int before_loading = allocations;
  const LogitsCase input = plain_case(name);
  const ModelConfig config = input.config();
  const auto model = load_model(config, backend, {.limits = kTestLimits}).model;
  const CacheSpec spec{.shape = model->cache_shape()};
  const int pages = pages_for(input, spec);
  const auto cache = backend.make_cache(spec, 2 * pages, kTestLimits);
  const auto plan_from = [&](int first, int rows) {
    StepPlan plan;
    add_span(input, first, rows, spec, pages, plan);
    add_span(input, first, 1, spec, 2 * pages, plan);
    return plan;
  };
  model->forward(plan_from(0, 1), *cache);  // A page may take its memory on first use.
  StepPlan plan = plan_from(1, 4);
  if (adapter != nullptr) {
    model->load_adapter(0, adapter, 16);
    plan.sequences.front().adapter = 0;
  }

  const int before_step = allocations;
  model->forward(plan, *cache);
  model->states(0, 2);
  if (config.task == ModelTask::generate) model->logits(0, 2);
  EXPECT_EQ(allocations, before_step) << name << " on " << backend.description();
  EXPECT_GT(before_step, before_loading) << "allocations are being counted";
}

TEST(Step, AllocatesNothing) {
  const std::vector<std::string> backends = backend_names();
  for (const std::string& name : backends) {
    expect_no_allocation("tiny-qwen3", *make_backend(name));
    expect_no_allocation("tiny-llama", *make_backend(name), "tests/fixtures/adapters/llama-all");
  }
  for (const std::string& model : decoder_fixtures()) {
    expect_no_allocation(model, *make_backend(backends.at(1)));
  }
}

}  // namespace
}  // namespace tokenmill
