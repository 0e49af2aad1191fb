#pragma once

#include "server/triton/protocol.h"
#include "server/triton/repository.h"

namespace tokenmill::triton {

// Answers the protocol's calls from a repository, which must outlive this.
class RepositoryService final : public Service {
 public:
  explicit RepositoryService(Repository& repository) : repository_(repository) {}

  void infer(const ModelName& model, size_t bytes, std::function<InferRequest()> read,
             std::shared_ptr<Responder> responder) override;
  void ask(const Query& query, std::function<void(Answer)> receive) override;

 private:
  Repository& repository_;
};

}  // namespace tokenmill::triton
