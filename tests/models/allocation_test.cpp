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

TEST(Step, AllocatesNothing) {
  for (const std::string& name : backend_names()) {
    const std::unique_ptr<Backend> backend = make_backend(name);
    const int before_loading = allocations;
    const ModelConfig config = read_model_config(fixture_folder("tiny-qwen3"));
    const auto model = load_model(config, *backend, {.limits = kTestLimits}).model;
    const auto cache = backend->make_cache({.shape = model->cache_shape()}, 2, kTestLimits);
    // A page may take its memory on first use.
    model->forward({{1, 2}, {{0, 1, 0, 0}, {1, 1, 0, 1}}, {0, 1}, {}}, *cache);
    const StepPlan plan{{3, 4, 5, 6, 7}, {{0, 4, 1, 0}, {4, 1, 1, 1}}, {0, 1}, {3, 4}};

    const int before_step = allocations;
    model->forward(plan, *cache);
    model->logits(0, 2);
    EXPECT_EQ(allocations, before_step) << name;
    EXPECT_GT(before_step, before_loading) << "allocations are being counted";
  }
}

}  // namespace
}  // namespace tokenmill
