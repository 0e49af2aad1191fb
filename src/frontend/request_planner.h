#pragma once

#include <vector>

#include "engine/engine_loop.h"
#include "engine/options/options.h"
#include "frontend/generation_defaults.h"
#include "frontend/generation_request.h"
#include "text/grammar.h"
#include "text/tokenizer.h"

namespace tokenmill {

// Checks a generation in full, and turns it into the engine's requests. Any thread may call it.
class RequestPlanner {
 public:
  // The arguments must outlive this.
  RequestPlanner(const FrontendOptions& options, const Tokenizer& tokenizer,
                 const GenerationDefaults& defaults, const EngineLoop& engine);

  // One for each prompt. Compiles the request's grammar, so it may take a while.
  // Adds the special tokens that the grammar names to those that the text keeps.
  // Throws InvalidRequest, or QueueFull if no grammar can be compiled for now.
  std::vector<Request> plan(GenerationRequest& request, AdapterId adapter) const;

 private:
  std::vector<TokenId> end_tokens() const;
  SamplingParams plan_sampling(const GenerationRequest& request) const;
  void fit(const GenerationRequest& request, const Prompt& prompt, Request& planned) const;

  const FrontendOptions& options_;
  const Tokenizer& tokenizer_;
  const GenerationDefaults& defaults_;
  const EngineLoop& engine_;
  GrammarCompiler grammars_;
};

// The engine blames its own fields, which the client may know by other names.
void validate_as(const EngineLoop& engine, const Request& request, const FieldNames& names);

}  // namespace tokenmill
