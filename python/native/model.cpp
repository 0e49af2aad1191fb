#include "native/model.h"

#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <utility>

#include "base/log.h"
#include "frontend/loading.h"
#include "native/arguments.h"

namespace tokenmill::python {
namespace {

// For requests that have just finished or been aborted, which are no cause for a warning.
constexpr std::chrono::milliseconds kTimeToEnd{200};

std::atomic<int>& loads_under_way() {
  static std::atomic<int> count = 0;
  return count;
}

// The threads that this one starts inherit its mask, which leaves all signals to Python's.
void block_asynchronous_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&signals, fault);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

Prompt joined(const std::vector<Prompt>& prompts) {
  Prompt all;
  for (const Prompt& one : prompts) {
    all.tokens.insert(all.tokens.end(), one.tokens.begin(), one.tokens.end());
  }
  if (prompts.size() == 1) all.text = prompts[0].text;
  return all;
}

}  // namespace

class Model::Loaded {
 public:
  explicit Loaded(const Options& options) {
    ModelParts parts = load_model_parts(options, LoadOrder::in_turn);
    // In Python this is only a default, where the server holds every request to it.
    description_.default_max_tokens = std::exchange(parts.defaults.max_new_tokens, std::nullopt);
    description_.takes_adapters = options.engine.enable_lora;
    running_ =
        std::make_unique<RunningModel>(options, std::move(parts), [this] { has_failed_ = true; });
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;

  ~Loaded() {
    // Threads that a fork has left behind, or that have stalled, can never be joined.
    if (is_forked() || has_failed_) {
      [[maybe_unused]] const RunningModel* abandoned = running_.release();
      return;
    }
    running_.reset();
    malloc_trim(0);
  }

  ServedModel& served() const { return running_->served(); }
  bool is_forked() const { return getpid() != process_; }

  Description describe() const {
    const ServedModel& model = served();
    Description all = description_;
    all.served_model_name = model.names().front();
    all.tokenizer_folder = std::filesystem::absolute(model.prompter().tokenizer_folder());
    all.max_model_len = model.config().max_model_len;
    all.vocab_size = model.config().vocab_size;
    all.pools = model.config().pooling.has_value();
    all.pools_each_token = all.pools && model.pooler().keeps_tokens();
    all.default_sampling = model.default_sampling();
    return all;
  }

  // A ticket may outlive the model.
  static std::function<void()> guard(const std::shared_ptr<Loaded>& model,
                                     ServedModel::Cancel cancel) {
    return [weak = std::weak_ptr(model), unguarded = std::move(cancel)] {
      if (const auto alive = weak.lock(); alive && !alive->is_forked()) unguarded();
    };
  }

 private:
  pid_t process_ = getpid();
  std::atomic<bool> has_failed_ = false;
  Description description_;
  std::unique_ptr<RunningModel> running_;
};

Ticket::Ticket(Prompt prompt, std::function<void()> cancel)
    : prompt_(std::move(prompt)), cancel_(std::move(cancel)) {}

Model::Model(const std::string& keywords, Address address) {
  std::packaged_task<std::shared_ptr<Loaded>()> load(
      [options = read_options(keywords)] { return std::make_shared<Loaded>(options); });
  loading_ = load.get_future();
  ++loads_under_way();
  std::thread([task = std::move(load), to = std::move(address)]() mutable {
    block_asynchronous_signals();
    task();
    task = {};  // Frees the model if nobody waits for it any more.
    log::flush();
    --loads_under_way();
    to.inbox->put({.key = to.key, .is_last = true});
  }).detach();
}

Description Model::finish_loading() {
  const std::lock_guard lock(mutex_);
  loaded_ = loading_.get();
  return loaded_->describe();
}

std::shared_ptr<Model::Loaded> Model::loaded() const {
  const std::lock_guard lock(mutex_);
  if (!loaded_) throw std::runtime_error("The model has been shut down.");
  if (loaded_->is_forked()) {
    throw std::runtime_error(
        "The model's threads did not survive the fork: load it in the process that uses it.");
  }
  return loaded_;
}

std::unique_ptr<Ticket> Model::generate(const std::string& arguments, Address address) {
  const auto model = loaded();
  GenerationRequest request = read_generation(model->served(), arguments);
  Prompt prompt = joined(request.prompts);
  auto cancel =
      model->served().generate(std::move(request), make_generation_sink(std::move(address)));
  return std::make_unique<Ticket>(std::move(prompt), Loaded::guard(model, std::move(cancel)));
}

std::unique_ptr<Ticket> Model::pool(const std::string& arguments, PoolingTask task,
                                    Address address) {
  const auto model = loaded();
  PoolingRequest request = read_pooling(model->served(), arguments, task);
  Prompt prompt = joined(request.prompts);
  auto cancel = model->served().pool(std::move(request), make_pooling_sink(std::move(address)));
  return std::make_unique<Ticket>(std::move(prompt), Loaded::guard(model, std::move(cancel)));
}

void Model::load_adapter(const std::string& name, const std::string& path) {
  loaded()->served().adapters().load({.name = name, .path = path}, /*replaces=*/true);
}

void Model::unload_adapter(const std::string& name) {
  loaded()->served().adapters().unload(name, {});
}

std::string Model::decode(const std::vector<TokenId>& tokens) const {
  return loaded()->served().prompter().tokenizer().decode(tokens, /*skip_special_tokens=*/false);
}

std::string Model::render_metrics() const { return loaded()->served().render_metrics(); }

void Model::reset_prefix_cache() { loaded()->served().reset_prefix_cache(); }

bool Model::is_running() const {
  const std::lock_guard lock(mutex_);
  return loaded_ && !loaded_->is_forked() && loaded_->served().is_available();
}

void Model::close() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Loaded> model = std::exchange(loaded_, nullptr);
  lock.unlock();
  if (!model || model->is_forked()) return;
  // Another thread may hold the model for a moment longer, but nothing is to run after this.
  model->served().drain(kTimeToEnd);
  log::flush();
}

void prepare_for_exit() {
  if (loads_under_way() == 0) return;
  // An abandoned load would crash among the destructors of what it uses. This runs before them.
  on_exit(
      [](int status, void*) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

}  // namespace tokenmill::python
