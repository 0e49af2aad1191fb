#include "engine/jobs/beam_job.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace tokenmill {

BeamJob::BeamJob(RequestId id, Request request, EngineClock::time_point queued,
                 Sequences& sequences)
    : Job(id, std::move(request), queued, sequences), params_(*this->request().beam_search) {
  const Request& own = this->request();
  beams_.push_back({sequences.start(*this, params_.width, own.sampling.prompt_logprobs.has_value()),
                    LogitRules(own.sampling, own.prompt)});
}

void BeamJob::read_output(int branch, const OutputRow& row, Sampler& sampler) {
  Beam& beam = beams_[branch];
  beam.continuations =
      sampler.best_tokens(row.values, request().sampling, beam.rules, 2 * params_.width);
}

void BeamJob::advance(EngineClock::time_point now, Updates& updates) {
  if (std::ranges::any_of(beams_, [](const Beam& b) { return b.continuations.empty(); })) return;
  for (int choice = 0; choice < request().choices; ++choice) note_tokens(choice, now);

  const std::vector<Extension> survivors = choose_survivors();
  if (++outputs_ == request().sampling.max_tokens) {
    for (const Extension& survivor : survivors) {
      retire(survivor, outputs_, {.finish_reason = FinishReason::length});
    }
  } else if (!survivors.empty() && can_improve(survivors[0].logprob)) {
    return regrow(survivors);
  }

  const int found = static_cast<int>(results_.size());
  for (int choice = 0; choice < request().choices; ++choice) {
    RequestUpdate update;
    if (found == request().choices) {
      update = describe(std::move(results_[choice]));
    } else {
      end_with_failure(update, InvalidRequest("n",
                                              "The request's rules leave only {} of the {} "
                                              "beams asked for.",
                                              found, request().choices));
    }
    report(choice, std::move(update), updates);
  }
}

// Sorts like logprob / length^length_penalty, but no penalty makes it overflow.
double BeamJob::score(double logprob, int outputs) const {
  return params_.length_penalty * std::log(prompt_length() + outputs) - std::log(-logprob);
}

int BeamJob::add_step(const Extension& extension) {
  steps_.push_back({beams_[extension.beam].last_step, std::move(*extension.sample)});
  return static_cast<int>(steps_.size()) - 1;
}

// Of equal results, the earlier stays ahead.
void BeamJob::retire(const Extension& extension, int outputs, RequestUpdate ending) {
  const double value = score(extension.logprob, outputs);
  const auto place = std::ranges::upper_bound(results_, value, std::greater{}, &Result::score);
  if (place - results_.begin() == request().choices) return;
  results_.insert(place, {add_step(extension), value, std::move(ending)});
  if (std::ssize(results_) > request().choices) results_.pop_back();
}

// Best first, and of equals, those of the better beam. Retires the continuations that stop.
std::vector<BeamJob::Extension> BeamJob::choose_survivors() {
  std::vector<Extension> extensions;
  for (int index = 0; index < std::ssize(beams_); ++index) {
    for (Sample& sample : beams_[index].continuations) {
      const Extension extension{index, &sample, beams_[index].logprob + sample.likelihood};
      if (RequestUpdate ending; end_if_stop_token(ending, request(), sample.token)) {
        retire(extension, outputs_, std::move(ending));
      } else {
        extensions.push_back(extension);
      }
    }
  }
  std::ranges::sort(extensions, {}, [](const Extension& extension) {
    return std::tuple(-extension.logprob, extension.beam, extension.sample);
  });
  if (std::ssize(extensions) > params_.width) extensions.resize(params_.width);
  return extensions;
}

// A logprob only falls, so this ends the search early without changing its result.
bool BeamJob::can_improve(double logprob) const {
  if (std::ssize(results_) < request().choices) return true;
  const int max_tokens = *request().sampling.max_tokens;
  return std::max(score(logprob, outputs_), score(logprob, max_tokens)) > results_.back().score;
}

// A beam's last survivor takes over its sequence and rules. The others copy them before they grow.
void BeamJob::regrow(const std::vector<Extension>& survivors) {
  std::vector<int> heirs(beams_.size());
  for (const Extension& survivor : survivors) ++heirs[survivor.beam];
  for (size_t index = 0; index < beams_.size(); ++index) {
    if (heirs[index] == 0) sequences().remove(beams_[index].sequence);
  }
  std::vector<Beam> next;
  for (const Extension& survivor : survivors) {
    Beam& parent = beams_[survivor.beam];
    const int step = add_step(survivor);
    if (--heirs[survivor.beam] == 0) {
      next.push_back({parent.sequence, std::move(parent.rules), step, survivor.logprob});
    } else {
      const SequenceId sequence = sequences().fork(parent.sequence, static_cast<int>(next.size()));
      next.push_back({sequence, parent.rules, step, survivor.logprob});
    }
  }
  beams_ = std::move(next);
  for (int branch = 0; Beam & beam : beams_) {
    const TokenId token = steps_[beam.last_step].sample.token;
    beam.rules.record_output(token);
    sequences().renumber(beam.sequence, branch++);
    sequences().extend(beam.sequence, {&token, 1});
  }
}

RequestUpdate BeamJob::describe(Result result) const {
  std::vector<const Sample*> path;
  for (int step = result.last_step; step != kNoStep; step = steps_[step].previous) {
    path.push_back(&steps_[step].sample);
  }
  std::ranges::reverse(path);
  RequestUpdate update = std::move(result.ending);
  for (const Sample* sample : path) {
    update.tokens.push_back(sample->token);
    if (sample->logprobs) update.logprobs.push_back(*sample->logprobs);
    if (request().reports_likelihoods) update.likelihoods.push_back(sample->likelihood);
  }
  return update;
}

void BeamJob::remove_sequences() {
  for (const Beam& beam : beams_) sequences().remove(beam.sequence);
}

}  // namespace tokenmill
