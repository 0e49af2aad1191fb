#pragma once

#include <span>

#include "engine/request.h"
#include "plan/step_plan.h"

namespace tokenmill {

// Sets what the scheduler knows nothing of: the plan's images, rotary positions and token types.
// There is a request for each of its sequences.
void set_prompt_inputs(StepPlan& plan, std::span<const Request* const> requests);

}  // namespace tokenmill
