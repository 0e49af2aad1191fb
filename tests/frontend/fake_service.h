#pragma once

#include "engine/fake_model.h"
#include "frontend/served_model.h"

namespace tokenmill {

inline constexpr const char* kTinyLlama = "tests/fixtures/models/tiny-llama";

// A real front end and engine around a model that counts upwards.
struct FakeService {
  explicit FakeService(const Options& options = {})
      : model(options, Prompter(options.frontend, kTinyLlama), {}, loop) {}

  FakeEngine fake;
  EngineLoop loop{fake.engine, fake.pool, {}};
  ServedModel model;
};

}  // namespace tokenmill
