#include "engine/prompt_inputs.h"

#include <algorithm>

namespace tokenmill {
namespace {

bool has_grid(const Request* request) {
  return std::ranges::any_of(
      request->images, [](const PromptImage& image) { return image.input->grid_columns > 0; });
}

void add_images(StepPlan& plan, const SequenceSpan& span, const Request& request) {
  for (const PromptImage& image : request.images) {
    const int32_t first = std::max(image.first_position, span.first_position);
    const int32_t end = std::min(image.end_position(), span.first_position + span.row_count);
    if (first >= end) continue;
    plan.images.push_back({.first_row = span.first_row + first - span.first_position,
                           .row_count = end - first,
                           .first_token = first - image.first_position,
                           .image = image.input.get()});
  }
}

void add_rotary_positions(StepPlan& plan, const SequenceSpan& span, const Request& request) {
  for (int row = 0; row < span.row_count; ++row) {
    plan.rotary_positions.push_back(rotary_position(request.images, span.first_position + row));
  }
}

void add_token_types(StepPlan& plan, const SequenceSpan& span, const Request& request) {
  if (request.token_types.empty()) return;
  plan.token_types.resize(plan.tokens.size());
  std::copy_n(request.token_types.begin() + span.first_position, span.row_count,
              plan.token_types.begin() + span.first_row);
}

}  // namespace

void set_prompt_inputs(StepPlan& plan, std::span<const Request* const> requests) {
  plan.images.clear();
  plan.rotary_positions.clear();
  plan.token_types.clear();
  const bool needs_axes = std::ranges::any_of(requests, has_grid);
  for (size_t i = 0; i < requests.size(); ++i) {
    add_images(plan, plan.sequences[i], *requests[i]);
    if (needs_axes) add_rotary_positions(plan, plan.sequences[i], *requests[i]);
    add_token_types(plan, plan.sequences[i], *requests[i]);
  }
}

}  // namespace tokenmill
