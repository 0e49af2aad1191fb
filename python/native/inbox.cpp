#include "native/inbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace tokenmill::python {
namespace {

class GenerationToInbox final : public GenerationSink {
 public:
  explicit GenerationToInbox(Address address) : to_(std::move(address)) {}

  void on_start(const GenerationRequest& request) override {
    open_choices_ = request.choices_per_prompt;
  }

  void on_deltas(std::vector<ChoiceDelta> deltas) override {
    for (const ChoiceDelta& delta : deltas) open_choices_ -= delta.finish_reason ? 1 : 0;
    to_.inbox->put({.key = to_.key, .deltas = std::move(deltas), .is_last = open_choices_ == 0});
  }

  // The last deltas have said so, which spares Python an output with nothing new in it.
  void on_finish(const Usage&) override {}

  void on_error(const std::string& message) override {
    to_.inbox->put({.key = to_.key, .is_last = true, .error = message});
  }

  void on_refusal(const InvalidRequest& error) override {
    to_.inbox->put({.key = to_.key, .is_last = true, .error = error.what(), .is_refusal = true});
  }

  size_t unsent_bytes() const override { return 0; }

 private:
  Address to_;
  int open_choices_ = 0;
};

class PoolingToInbox final : public PoolingSink {
 public:
  explicit PoolingToInbox(Address address) : to_(std::move(address)) {}

  void on_finish(const PoolingRequest&, const PoolingResult& result) override {
    to_.inbox->put(
        {.key = to_.key, .pooled = result.outputs.at(0), .width = result.width, .is_last = true});
  }

  void on_error(const std::string& message) override {
    to_.inbox->put({.key = to_.key, .is_last = true, .error = message});
  }

 private:
  Address to_;
};

}  // namespace

Inbox::Inbox() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
}

Inbox::~Inbox() { close(descriptor_); }

void Inbox::put(Update update) {
  const std::lock_guard lock(mutex_);
  updates_.push_back(std::move(update));
  if (updates_.size() == 1) eventfd_write(descriptor_, 1);
}

std::vector<Update> Inbox::take() {
  const std::lock_guard lock(mutex_);
  eventfd_t count = 0;
  eventfd_read(descriptor_, &count);
  return std::exchange(updates_, {});
}

std::unique_ptr<GenerationSink> make_generation_sink(Address address) {
  return std::make_unique<GenerationToInbox>(std::move(address));
}

std::unique_ptr<PoolingSink> make_pooling_sink(Address address) {
  return std::make_unique<PoolingToInbox>(std::move(address));
}

}  // namespace tokenmill::python
