#pragma once

#include <string>
#include <vector>

#include "engine/options/options.h"
#include "frontend/generation_request.h"
#include "frontend/pooling_request.h"

namespace tokenmill {
class Prompter;
class ServedModel;
}  // namespace tokenmill

// Python's arguments arrive as a JSON object and go through the server's own readers, so both take
// the same values and give the same bits. Everything here throws Error.
namespace tokenmill::python {

// An option of `tokenmill serve` that is also a keyword.
struct Keyword {
  std::string name;
  std::vector<std::string> flags;
  bool is_switch = false;
  bool takes_many = false;
  bool is_secret = false;
  std::string help;
};

std::vector<Keyword> list_keywords();

// With the environment's variables for what `keywords` leave out. It also sets up the log.
Options read_options(const std::string& keywords);

// All that can be checked of a generation without a model.
void check_generation(const std::string& arguments);

// For one `prompt`, or for `messages`.
GenerationRequest read_generation(ServedModel& model, const std::string& arguments);

// For one `input`, or one `query` and `document`.
PoolingRequest read_pooling(ServedModel& model, const std::string& arguments, PoolingTask task);

std::string render_chat(const Prompter& prompter, const std::string& arguments);

}  // namespace tokenmill::python
