#include "engine/ranks/load_report.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/json.h"
#include "engine/model_choice.h"

namespace tokenmill {
namespace {

// The program and its libraries. The budget's own reserve covers a host's first rank.
constexpr size_t kProcessBytes = size_t{16} << 20;

std::string summarize(const parallel::Seat& seat, const ModelOnBackend& loaded) {
  const CacheShape& shape = loaded.cache.shape;
  const Range layers = shape.held_layers.value_or(Range{0, shape.layers});
  const ThreadChoice& threads = seat.threads;
  return fmt::format(
      "host {}, process {}, layers {} to {}, {} heads, {} of weights, {} thread{}{}",
      seat.layout.host_of(seat.rank), getpid(), layers.first, layers.end() - 1, shape.query_heads,
      describe_bytes(loaded.backend->memory_use().weights), threads.threads,
      threads.threads == 1 ? "" : "s",
      threads.cpus.empty() ? "" : fmt::format(" on CPUs {}", fmt::join(threads.cpus, ",")));
}

}  // namespace

LoadReport LoadReport::of(const parallel::Group& group, const ModelOnBackend& loaded) {
  const parallel::Seat& seat = group.seat();
  const bool is_first = seat.rank == seat.layout.ranks_of(seat.layout.host_of(seat.rank)).first;
  MemoryUse model = loaded.backend->memory_use();
  model.scratch += is_first ? group.shared_bytes() : kProcessBytes;
  return {seat.host_memory, model, loaded.backend->page_bytes(loaded.cache),
          summarize(seat, loaded)};
}

LoadReport LoadReport::from_json(const Json& message) {
  return {message.at("host_memory"),
          {message.at("weights"), message.at("scratch")},
          message.at("page_bytes"),
          message.at("summary")};
}

Json LoadReport::to_json() const {
  return {{"host_memory", host_memory},
          {"weights", model.weights},
          {"scratch", model.scratch},
          {"page_bytes", page_bytes},
          {"summary", summary}};
}

LoadSettings shard_settings(parallel::Group& group, const EngineOptions& options,
                            const ModelConfig& model) {
  const parallel::Seat& seat = group.seat();
  const Range ranks = seat.layout.ranks_of(seat.layout.host_of(seat.rank));
  return {.role = "Weights of this rank",
          .limits = choose_limits(options, model),
          .page_tokens = page_tokens_for(options),
          .memory_limit = seat.host_memory / ranks.count,
          .collectives = &group.mesh()};
}

}  // namespace tokenmill
