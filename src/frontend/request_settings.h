#pragma once

#include "frontend/generation_request.h"
#include "frontend/json_fields.h"

// The settings of a generation that need no model. These throw InvalidRequest.
namespace tokenmill {

// How tokens are picked and shown, and how many choices there are. What `body` leaves out stays as
// it is in `request`.
void read_request_settings(const Field& body, GenerationRequest& request);

// Whether n, best_of and beam search go together with the rest.
void check_choices(const GenerationRequest& request);

}  // namespace tokenmill
