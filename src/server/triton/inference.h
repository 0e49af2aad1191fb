#pragma once

#include <memory>

#include "server/triton/loaded_model.h"
#include "server/triton/protocol.h"

namespace tokenmill::triton {

// Hands a request to its model. It runs on one of the model's workers, and if it throws,
// `responder` has not been called.
void start_inference(LoadedModel& model, InferRequest request, EngineClock::time_point arrival,
                     const std::shared_ptr<Responder>& responder);

}  // namespace tokenmill::triton
