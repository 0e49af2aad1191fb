#include "engine/drafting/ngram_drafter.h"

#include <array>
#include <bit>
#include <unordered_map>

#include "engine/drafting/copy_finder.h"
#include "engine/drafting/hit_rate.h"

namespace tokenmill {
namespace {

// Matches are told apart by their length: 0, 1, 2, 3, from 4, from 8, from 16, and 32.
constexpr int kLengthClasses = 8;

using HitRates = std::array<HitRate, size_t{2} * kLengthClasses>;

int class_of(const Match& match) {
  const auto length = static_cast<unsigned>(match.length);
  const int by_length = length < 4 ? match.length : 1 + static_cast<int>(std::bit_width(length));
  return by_length + (match.resumes ? kLengthClasses : 0);
}

// The chance that a match holds for one more token, before anything has been measured.
double first_guess(const Match& match) {
  const double evidence = match.length + (match.resumes ? 4 : 0);
  return evidence / (evidence + 4);
}

class NgramDrafter final : public Drafter {
 public:
  NgramDrafter(int shortest, int longest) : shortest_(shortest), longest_(longest) {}

  void add(SequenceId id, std::string_view /*cache_salt*/) override {
    sequences_.emplace(id, Sequence{CopyFinder(shortest_, longest_)});
  }

  void remove(SequenceId id) override { sequences_.erase(id); }

  void forecast(Draft& draft) override {
    Sequence& sequence = sequences_.at(draft.id);
    catch_up(sequence, draft);
    if (!sequence.finder.match()) return;
    double chance = 1;
    for (Match match = *sequence.finder.match(); std::ssize(draft.chances) < draft.length;
         match = match.extended()) {
      const int kind = class_of(match);
      chance *= sequence.rates[kind].estimate(pooled_[kind].estimate(first_guess(match)));
      draft.chances.push_back(chance);
    }
  }

  Duration write(std::span<Draft> drafts) override {
    for (Draft& draft : drafts) {
      const std::optional<Match>& match = sequences_.at(draft.id).finder.match();
      if (!match) continue;
      // A copy that reaches the end of the sequence goes on to copy itself.
      const auto period = draft.known.subspan(match->source);
      for (int i = 0; i < draft.length; ++i) draft.tokens.push_back(period[i % period.size()]);
    }
    return {};
  }

 private:
  struct Sequence {
    CopyFinder finder;
    HitRates rates;
  };

  // Every output token shows whether the match before it was right, drafted or not.
  void catch_up(Sequence& sequence, const Draft& draft) {
    CopyFinder& finder = sequence.finder;
    if (finder.followed() == 0) finder.follow(draft.known.first(draft.choice->prompt_length()));
    for (size_t position = finder.followed(); position < draft.known.size(); ++position) {
      if (const std::optional<Match>& match = finder.match()) {
        const bool hit = draft.known[match->source] == draft.known[position];
        sequence.rates[class_of(*match)].record(hit, HitRate::kOwnMemory);
        pooled_[class_of(*match)].record(hit, HitRate::kPooledMemory);
      }
      finder.follow(draft.known.first(position + 1));
    }
  }

  int shortest_;
  int longest_;
  std::unordered_map<SequenceId, Sequence> sequences_;
  HitRates pooled_;
};

}  // namespace

std::unique_ptr<Drafter> make_ngram_drafter(int shortest, int longest) {
  return std::make_unique<NgramDrafter>(shortest, longest);
}

}  // namespace tokenmill
