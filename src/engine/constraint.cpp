#include "engine/constraint.h"

#include <utility>

#include "base/error.h"
#include "text/grammar.h"

namespace tokenmill {
namespace {

class GrammarConstraint final : public Constraint {
 public:
  explicit GrammarConstraint(GrammarMatcher matcher) : matcher_(std::move(matcher)) {}

  std::unique_ptr<Constraint> clone() const override {
    return std::make_unique<GrammarConstraint>(matcher_);
  }
  void fill_mask(std::span<uint32_t> mask) override { matcher_.fill_mask(mask); }
  void consume(TokenId token) override {
    if (!matcher_.consume(token)) throw Error("The grammar refused token {} of its mask.", token);
  }
  void roll_back(int tokens) override { matcher_.roll_back(tokens); }

 private:
  GrammarMatcher matcher_;
};

}  // namespace

std::shared_ptr<const Constraint> constrain_to(const GrammarMatcher& grammar) {
  return std::make_shared<GrammarConstraint>(grammar);
}

}  // namespace tokenmill
