#pragma once

#include <chrono>
#include <span>
#include <string_view>
#include <vector>

#include "engine/jobs/choice.h"
#include "scheduler/schedule.h"

namespace tokenmill {

// One generating sequence in one step, and the guesses at its next tokens.
struct Draft {
  SequenceId id = 0;
  const Choice* choice = nullptr;  // Null for a sequence that takes no drafts.
  std::span<const TokenId> known;  // The prompt and the output so far.
  int length = 0;                  // The most tokens to guess.
  std::span<const PageId> pages;   // Cover `known` and `length` more tokens. Set for write().

  // Per token: the chance that it and all before it are accepted.
  std::vector<double> chances;
  std::vector<TokenId> tokens;
};

// Guesses tokens. Whatever it guesses, only speed is affected. It may be left out of any step, and
// learns how its guesses fared from the known tokens that it is shown next.
class Drafter {
 public:
  using Duration = std::chrono::duration<double>;

  virtual ~Drafter() = default;

  virtual void add(SequenceId id, std::string_view cache_salt) = 0;
  virtual void remove(SequenceId id) = 0;
  // Frees whatever it keeps for pages that nothing uses.
  virtual void release(std::span<const PageId> /*pages*/) {}

  // Fills in up to `length` chances. This must be cheap: most forecasts lead to no draft.
  virtual void forecast(Draft& draft) = 0;
  // Fills in up to `length` tokens of each, now no more than were forecast. Returns the time that
  // making all the drafts one token longer takes, or zero if that is nothing or is not known.
  virtual Duration write(std::span<Draft> drafts) = 0;
};

}  // namespace tokenmill
