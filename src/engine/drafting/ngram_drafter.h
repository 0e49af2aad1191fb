#pragma once

#include <memory>

#include "engine/drafting/drafter.h"

namespace tokenmill {

// Guesses that a sequence goes on as it did after an earlier occurrence of its last tokens, of
// which it looks up from `shortest` to `longest`.
std::unique_ptr<Drafter> make_ngram_drafter(int shortest, int longest);

}  // namespace tokenmill
