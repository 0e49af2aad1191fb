#pragma once

#include <optional>

#include "engine/options/options.h"
#include "frontend/json_fields.h"
#include "text/grammar_spec.h"

namespace tokenmill {

// The one constraint among the guided_* fields, structured_outputs and response_format.
// Throws InvalidRequest, also if there are two.
std::optional<GrammarSpec> read_constraint(const Field& body, const FrontendOptions& options);

}  // namespace tokenmill
