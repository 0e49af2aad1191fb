#pragma once

#include <memory>
#include <string>

#include "frontend/loading.h"
#include "server/http/router.h"
#include "server/triton/model_config.h"
#include "server/triton/statistics.h"

namespace tokenmill::triton {

// One version of a repository's model, running.
struct LoadedModel {
  ServedModel& served() const { return running->served(); }

  ModelName name;
  FolderConfig config;
  std::string adapter_prefix;  // What stands before a lora_name in an adapter's served name.
  int max_json_depth = 0;
  size_t granted_bytes = 0;
  Statistics statistics;
  std::unique_ptr<RunningModel> running;
  http::Router openai_routes;
};

}  // namespace tokenmill::triton
