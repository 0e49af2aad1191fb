#pragma once

#include <string>
#include <vector>

#include "frontend/generation_request.h"
#include "frontend/json_fields.h"
#include "frontend/served_model.h"

// The images of a chat. These throw InvalidRequest.
namespace tokenmill {

// Whether the model takes that many. `field` is the one that holds them all.
void check_image_count(const ServedModel& model, const std::vector<Field>& urls,
                       const std::string& field);

// Their URLs, if the model takes that many. Nothing is fetched.
std::vector<Field> read_image_urls(const ServedModel& model, const Field& body);

// Fetches and prepares them, and puts their tokens where the template left placeholders.
void add_images(const ServedModel& model, const std::vector<Field>& urls, Prompt& prompt);

}  // namespace tokenmill
