#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "plan/ids.h"

namespace tokenmill {

class GrammarMatcher;

// Where one sequence stands in a rule about its whole output. A request brings one at its start,
// and each choice follows a clone, off the engine's thread. Whatever one throws fails that choice.
class Constraint {
 public:
  virtual ~Constraint() = default;

  virtual std::unique_ptr<Constraint> clone() const = 0;
  // Bit `id % 32` of word `id / 32` says whether that token may come next.
  virtual void fill_mask(std::span<uint32_t> mask) = 0;
  // Takes a token that the mask allows.
  virtual void consume(TokenId token) = 0;
  virtual void roll_back(int tokens) = 0;
};

std::shared_ptr<const Constraint> constrain_to(const GrammarMatcher& grammar);

}  // namespace tokenmill
