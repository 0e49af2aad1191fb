#pragma once

#include <vector>

#include "sampling/sampling_params.h"

// vLLM's sampling, written as it is specified: whole rows, doubles and a full sort.
namespace tokenmill::plain {

std::vector<double> process(const std::vector<float>& raw, const SamplingParams& params,
                            const std::vector<TokenId>& prompt, const std::vector<TokenId>& output);

std::vector<double> log_softmax(std::vector<double> logits);

// Best first, and the lowest id first among equals.
std::vector<TokenId> ranking(const std::vector<double>& logits);

}  // namespace tokenmill::plain
