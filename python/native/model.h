#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "native/inbox.h"

namespace tokenmill::python {

// What Python needs to know of a loaded model.
struct Description {
  std::string served_model_name;
  std::string tokenizer_folder;
  int max_model_len = 0;
  int vocab_size = 0;
  bool pools = false;
  bool pools_each_token = false;
  bool takes_adapters = false;
  // From generation_config.json.
  SamplingParams default_sampling;
  std::optional<int> default_max_tokens;
};

// A request under way, which ends when this is destroyed.
class Ticket {
 public:
  Ticket(Prompt prompt, std::function<void()> cancel);
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() { abort(); }

  // Harmless once the request has ended.
  void abort() const { cancel_(); }
  const Prompt& prompt() const { return prompt_; }

 private:
  Prompt prompt_;
  std::function<void()> cancel_;
};

// A served model inside a process that is not ours: one that may be interrupted, fork, or exit at
// any time. Any thread may call any method. Once closed, and in a forked child, they throw
// std::runtime_error. `keywords` and `arguments` are JSON: see arguments.h.
class Model {
 public:
  // Starts to load, and sends an empty update when that is over. If this is destroyed sooner, the
  // load runs to its end and is then freed.
  Model(const std::string& keywords, Address address);
  // Call it once, before any other method. Throws what the load threw.
  Description finish_loading();

  std::unique_ptr<Ticket> generate(const std::string& arguments, Address address);
  std::unique_ptr<Ticket> pool(const std::string& arguments, PoolingTask task, Address address);

  // Replaces any adapter of that name.
  void load_adapter(const std::string& name, const std::string& path);
  void unload_adapter(const std::string& name);

  std::string decode(const std::vector<TokenId>& tokens) const;
  std::string render_metrics() const;
  void reset_prefix_cache();
  bool is_running() const;

  // Aborts the requests that are left, and frees the model.
  void close();

 private:
  class Loaded;

  std::shared_ptr<Loaded> loaded() const;

  std::future<std::shared_ptr<Loaded>> loading_;
  mutable std::mutex mutex_;
  std::shared_ptr<Loaded> loaded_;
};

// Call it when the interpreter exits.
void prepare_for_exit();

}  // namespace tokenmill::python
