#pragma once

#include "server/openai/call.h"

namespace tokenmill::openai {

// SageMaker's one route: runs the route that the body and the model fit.
void invoke(const Call& call);

}  // namespace tokenmill::openai
