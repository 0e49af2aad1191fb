#include "engine/jobs/hash_model.h"

#include <algorithm>
#include <functional>
#include <thread>

#include "sampling/random_draw.h"
#include "scheduler/page_needs.h"

namespace tokenmill {
namespace {

struct RowInput {
  TokenId token = 0;
  AdapterId adapter = kNoAdapter;
  RotaryPosition rotary{};
  int token_type = 0;
  const ImageInput* image = nullptr;
  int image_token = 0;

  uint64_t hash(int group) const {
    uint64_t result = image == nullptr ? 0 : split_mix(image->digest[0], image_token);
    for (const int part : {token, adapter, rotary[0], rotary[1], rotary[2], token_type, group}) {
      result = split_mix(result, part);
    }
    return result;
  }
};

std::vector<float> outputs_at(int position, const std::vector<int>& windows,
                              const std::function<uint64_t(int group, int position)>& seen) {
  uint64_t state = 0;
  for (int group = 0; group < std::ssize(windows); ++group) {
    for (int other = first_visible(position, windows[group]); other <= position; ++other) {
      state = split_mix(state, seen(group, other));
    }
  }
  std::vector<float> outputs(HashModel::kVocabulary);
  for (int i = 0; i < HashModel::kVocabulary; ++i) {
    const double uniform = uniform_draw(state, 0, i);
    outputs[i] = static_cast<float>(6 * uniform * uniform * uniform);
  }
  return outputs;
}

}  // namespace

std::vector<float> HashModel::outputs_after(const Request& request, std::span<const TokenId> output,
                                            const std::vector<int>& windows) {
  std::vector<TokenId> tokens = request.prompt;
  tokens.insert(tokens.end(), output.begin(), output.end());
  return outputs_at(static_cast<int>(tokens.size()) - 1, windows, [&](int group, int position) {
    RowInput input{tokens[position], request.adapter, rotary_position(request.images, position),
                   request.token_types.empty() ? 0 : request.token_types[position]};
    for (const PromptImage& image : request.images) {
      if (position < image.first_position || position >= image.end_position()) continue;
      input.image = image.input.get();
      input.image_token = position - image.first_position;
    }
    return input.hash(group);
  });
}

void HashModel::submit(const StepPlan& plan) {
  std::this_thread::sleep_for(delay_);
  for (const PageCopy& copy : plan.page_copies) pages_[copy.to] = pages_.at(copy.from);
  for (const SequenceSpan& span : plan.sequences) cache_rows(plan, span);
  std::vector<float>& step = outputs_.emplace_back();
  auto span = plan.sequences.begin();
  for (const int row : plan.logit_rows) {
    while (row >= span->first_row + span->row_count) ++span;
    const std::vector<float> outputs =
        outputs_at(span->first_position + row - span->first_row, config_.windows,
                   [&](int group, int position) { return slot(plan, *span, group, position); });
    step.insert(step.end(), outputs.begin(), outputs.end());
  }
}

void HashModel::cache_rows(const StepPlan& plan, const SequenceSpan& span) {
  for (int row = span.first_row; row < span.first_row + span.row_count; ++row) {
    const int position = span.first_position + row - span.first_row;
    RowInput input{plan.tokens[row], span.adapter, {position, position, position}};
    if (!plan.rotary_positions.empty()) input.rotary = plan.rotary_positions.at(row);
    if (!plan.token_types.empty()) input.token_type = plan.token_types.at(row);
    for (const ImageSpan& image : plan.images) {
      if (row < image.first_row || row >= image.first_row + image.row_count) continue;
      input.image = image.image;
      input.image_token = image.first_token + row - image.first_row;
    }
    for (int group = 0; group < std::ssize(config_.windows); ++group) {
      slot(plan, span, group, position) = input.hash(group);
    }
  }
}

void HashModel::collect(const LogitsReader& read) {
  constexpr size_t kSlice = size_t{3} * kVocabulary;
  std::vector<float> step = std::move(outputs_.at(0));
  outputs_.pop_front();
  for (size_t first = 0; first < step.size(); first += kSlice) {
    read(static_cast<int>(first / kVocabulary),
         std::span(step).subspan(first, std::min(kSlice, step.size() - first)));
  }
}

void HashModel::release(std::span<const PageId> pages) {
  for (const PageId page : pages) pages_.erase(page);
}

uint64_t& HashModel::slot(const StepPlan& plan, const SequenceSpan& span, int group, int position) {
  const PageId page = plan.page_tables.at(span.table_of(group) + position / config_.page_tokens);
  return pages_.try_emplace(page, config_.page_tokens)
      .first->second[position % config_.page_tokens];
}

EngineConfig roomy_config(const std::vector<int>& windows) {
  return {.vocab_size = HashModel::kVocabulary,
          .max_model_len = 60,
          .scheduler = {.pages = 1000, .prefix_caching = false, .windows = windows}};
}

EngineConfig any_config(std::mt19937& random, const std::vector<Request>& requests) {
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  const std::vector<std::vector<int>> layouts = {{0}, {0}, {0, 7, 7}, {9}};
  EngineConfig config = roomy_config(layouts[random() % layouts.size()]);
  SchedulerConfig& scheduler = config.scheduler;
  scheduler.page_tokens = up_to(6);
  scheduler.max_idle_pages = up_to(100);
  scheduler.max_sequences = up_to(8);
  scheduler.max_step_rows = scheduler.max_sequences + up_to(30);
  scheduler.prefix_caching = up_to(3) > 1;
  scheduler.max_adapters = up_to(2);
  scheduler.steps_in_flight = std::max(1, up_to(4) - 1);
  config.max_model_len = 0;
  int64_t pages = 0;
  for (const Request& request : requests) {
    const int prompt = static_cast<int>(request.prompt.size());
    const int length = prompt + request.sampling.max_tokens.value_or(0);
    const int beams = request.beam_search ? request.beam_search->width : 1;
    config.max_model_len = std::max(config.max_model_len, length);
    pages = std::max(pages, most_pages(scheduler, length, beams, prompt));
  }
  scheduler.pages = static_cast<int>(pages) * (up_to(4) == 1 ? 10 : 1);
  return config;
}

std::vector<TokenId> any_prompt(std::mt19937& random) {
  std::vector<TokenId> prompt(1 + random() % 40, 1);
  prompt[random() % prompt.size()] = static_cast<TokenId>(random() % 3);
  return prompt;
}

}  // namespace tokenmill
