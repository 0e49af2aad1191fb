#include "frontend/download.h"

namespace tokenmill {

ModelSource open_source(const SourceOptions& options, const std::string& name,
                        const std::string& revision) {
  return ModelSource(
      name,
      {.revision = revision, .download_dir = options.download_dir, .token = options.hf_token});
}

Download::Download(const Options& options)
    : options_(options.source),
      needs_weights_(options.engine.load_format != EngineOptions::LoadFormat::dummy),
      source_(open_source(options_, options_.model, options_.revision)),
      models_{describe_model(options.engine, source_.fetch_config(),
                             options.frontend.mm_processor_kwargs)} {
  const EngineOptions::Speculation& speculation = options.engine.speculation;
  if (speculation.method != EngineOptions::Speculation::Method::draft_model) return;
  draft_.emplace(open_source(options_, speculation.model, speculation.revision));
  models_.draft = describe_draft(options.engine, models_.target, draft_->fetch_config());
}

std::filesystem::path Download::fetch_tokenizer() {
  const std::string& name = options_.tokenizer.empty() ? options_.model : options_.tokenizer;
  if (name == options_.model && options_.tokenizer_revision.empty()) {
    return source_.fetch_tokenizer();
  }
  return open_source(options_, name, options_.tokenizer_revision).fetch_tokenizer();
}

const ModelChoice& Download::fetch_weights() {
  if (needs_weights_) source_.fetch_weights();
  if (needs_weights_ && draft_) draft_->fetch_weights();
  return models_;
}

}  // namespace tokenmill
