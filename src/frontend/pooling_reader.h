#pragma once

#include <string>
#include <vector>

#include "frontend/json_fields.h"
#include "frontend/pooling_request.h"
#include "frontend/served_model.h"

// Reads vLLM's pooling fields from a JSON `body`. The caller sets a request's id and arrival.
// These run on a worker thread, and throw InvalidRequest.
namespace tokenmill {

// For `input`, which is like a completion's prompt, or for `messages`.
PoolingRequest read_pooling_request(ServedModel& model, const Field& body, PoolingTask task);

// Scores one query against every document, or each against its own. `field` names the documents.
PoolingRequest read_score_request(const ServedModel& model, const Field& body,
                                  const std::vector<std::string>& queries,
                                  const std::vector<std::string>& documents,
                                  const std::string& field);

}  // namespace tokenmill
