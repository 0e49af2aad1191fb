#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/log_format.h"

// What the user asked for, already checked for type and range. The initial values are the
// defaults. An empty string or optional means "not set"; JSON values are valid JSON text.
namespace tokenmill {

using Seconds = std::chrono::duration<double>;

// Where the model comes from.
struct SourceOptions {
  std::string model;      // A folder or a Hub name.
  std::string tokenizer;  // The same; empty for the model's own.
  std::string revision;
  std::string tokenizer_revision;
  std::string download_dir;
  std::string hf_token;  // Empty for HF_TOKEN or the saved login.
};

struct EngineOptions {
  enum class Dtype { automatic, float16, bfloat16, float32 };
  // Up to int4, what to quantize to while loading. The others name the format of the files.
  enum class Quantization {
    none,
    int8,
    mxfp6,
    int4,
    awq,
    awq_marlin,
    gptq,
    gptq_marlin,
    fp8,
    mxfp4,
    compressed_tensors,
    ascend,
    gguf
  };
  enum class KvCacheDtype { automatic, float16, bfloat16, float32, mxint8 };
  enum class SchedulingPolicy { fcfs, priority };
  enum class LogprobsMode { raw_logprobs, raw_logits, processed_logprobs, processed_logits };
  enum class LoadFormat { automatic, safetensors, pt, gguf, dummy };
  enum class Runner { automatic, generate, pooling };
  enum class Convert { automatic, none, embed, classify };

  // What is unset follows the model's own files.
  struct Pooler {
    enum class Type { last, cls, mean, all };

    std::optional<Type> type;
    std::optional<bool> normalize;   // Of embeddings.
    std::optional<bool> activation;  // The softmax or sigmoid of a classifier.
    std::optional<int> dimensions;   // Of embeddings, for a Matryoshka model.
  };

  struct Speculation {
    enum class Method { none, ngram, draft_model };

    Method method = Method::ngram;
    int num_speculative_tokens = 15;
    bool adaptive = true;  // Otherwise every draft is as long as it can be.
    std::optional<int> disable_by_batch_size;
    std::optional<int> max_model_len;  // Longer sequences get no drafts.

    int prompt_lookup_min = 1;
    int prompt_lookup_max = 4;

    std::string model;  // A folder or a Hub name; make_engine needs a folder.
    std::string revision;
    std::optional<Quantization> quantization;  // Unset for the target's.
  };

  static constexpr int kFitMemory = -1;
  static constexpr int kUnlimited = -1;
  static constexpr double kDefaultMemoryUtilization = 0.9;

  Dtype dtype = Dtype::automatic;
  Quantization quantization = Quantization::none;
  KvCacheDtype kv_cache_dtype = KvCacheDtype::automatic;
  // An object that patches config.json. It includes rope_scaling and rope_theta, if given.
  std::string hf_overrides = "{}";
  LoadFormat load_format = LoadFormat::automatic;

  Runner runner = Runner::automatic;
  Convert convert = Convert::automatic;
  Pooler pooler;

  bool enable_lora = false;
  std::optional<int> max_loras;  // In one step.
  int max_lora_rank = 512;

  bool enforce_eager = false;    // Packs the weights in memory, without the cache.
  std::string weight_cache_dir;  // Empty for none. Parsing fills in the user's cache folder.
  int64_t weight_cache_bytes = int64_t{32} << 30;

  std::optional<int> max_model_len;  // Unset for the model's limit, or kFitMemory.
  bool allow_long_max_model_len = false;
  int max_num_seqs = 256;
  std::optional<int> max_num_batched_tokens;
  int max_num_queued_reqs = 4096;
  SchedulingPolicy scheduling_policy = SchedulingPolicy::fcfs;

  int block_size = 16;  // Up to 256.
  bool enable_prefix_caching = true;
  // The last of these three that is set sizes the KV cache. With none, the share is
  // kDefaultMemoryUtilization and idle cached pages are capped.
  std::optional<double> gpu_memory_utilization;
  std::optional<int64_t> kv_cache_memory_bytes;  // Also from VLLM_CPU_KVCACHE_SPACE.
  std::optional<int> num_gpu_blocks_override;

  std::optional<int64_t> seed;  // Unset for a random one.
  int max_logprobs = 20;        // Or kUnlimited.
  LogprobsMode logprobs_mode = LogprobsMode::raw_logprobs;

  Speculation speculation;

  // These three are the inputs of choose_threads() in base/resources.h.
  std::optional<int> threads;
  std::string threads_bind;
  std::optional<int> omp_num_threads;

  std::string isa;             // Empty for the fastest that this CPU runs.
  Seconds stall_timeout{600};  // One step that takes longer counts as a stalled engine.
};

// How one model is spread over processes, which are its ranks, and hosts.
struct ParallelOptions {
  int tensor_size = 1;
  int pipeline_size = 1;
  bool whole_experts = false;
  std::string executor = "mp";
  std::string ray_python = "python3";

  std::string init_method;  // tcp://HOST:PORT. It wins over the next two.
  std::string master_address = "127.0.0.1";
  int master_port = 29501;
  std::optional<int> hosts;
  int host_index = 0;
  std::string ranks_per_host;  // Such as "4,2". Empty for equal shares.
  bool headless = false;

  std::string interface;
  std::string own_address;
  std::string secret;
  Seconds timeout{30};
  Seconds join_timeout{1800};

  int ranks() const { return tensor_size * pipeline_size; }
};

struct FrontendOptions {
  enum class ContentFormat { automatic, string, openai };

  struct LoraModule {
    std::string name;
    std::string path;  // A folder or a Hub name.
    std::string base_model_name;
  };

  std::vector<std::string> served_model_names;  // Parsing fills in the model if none is given.
  std::string chat_template;                    // A file name or Jinja text, as the user gave it.
  ContentFormat chat_template_content_format = ContentFormat::automatic;
  std::string default_chat_template_kwargs = "{}";
  bool trust_request_chat_template = false;
  std::string response_role = "assistant";
  std::string generation_config = "auto";  // Or "vllm" for none, or a folder.
  std::string override_generation_config = "{}";
  bool enable_log_requests = false;
  std::optional<int> max_log_len;  // Characters of a logged prompt.
  bool disable_log_stats = false;
  int stream_interval = 1;  // Tokens per streamed chunk.
  bool return_tokens_as_token_ids = false;
  bool enable_force_include_usage = false;

  bool enable_auto_tool_choice = false;
  std::string tool_call_parser;
  bool exclude_tools_when_tool_choice_none = false;
  std::string reasoning_parser;

  // For JSON under a grammar.
  bool disable_any_whitespace = false;
  bool disable_additional_properties = false;

  std::vector<LoraModule> lora_modules;
  bool allow_runtime_lora_updating = false;

  int max_images_per_prompt = 999;
  std::string mm_processor_kwargs = "{}";
  std::string allowed_local_media_path;
  std::vector<std::string> allowed_media_domains;
  bool allow_media_redirects = true;
  Seconds image_fetch_timeout{5};
  int64_t max_image_bytes = int64_t{20} << 20;
  int64_t max_image_pixels = 50'000'000;

  // Limits on one request.
  std::optional<int> max_request_sequences;  // Unset for as many as the queue holds.
  std::optional<int64_t> max_prompt_bytes;   // Unset to follow the context.
  int max_stop_strings = 256;
  int max_bad_words = 4096;
  int max_phrase_bytes = 1024;
  int64_t max_copied_bytes = int64_t{32} << 20;
  int64_t max_reply_logprobs = 4'000'000;
  int max_schema_bytes = 2 << 20;
  int max_grammar_bytes = 256 << 10;
  int max_regex_bytes = 32 << 10;
  Seconds max_grammar_compile_time{2};  // Of CPU time.
  int64_t max_template_steps = 32'000'000;
};

struct ServerOptions {
  enum class ClientCertificate { none, optional, required };

  std::string host;             // Empty for all interfaces.
  int port = 8000;              // 0 for any free one.
  std::string uds;              // Overrides host and port.
  std::optional<int> uds_mode;  // Permission bits. Unset for those that the umask leaves.
  std::vector<std::string> api_keys;
  std::string root_path;

  std::string ssl_certfile;  // Empty for plain HTTP.
  std::string ssl_keyfile;   // Empty if the key is in the certificate's file.
  std::string ssl_ca_certs;
  ClientCertificate ssl_cert_reqs = ClientCertificate::none;
  std::string ssl_ciphers;
  bool enable_ssl_refresh = false;

  std::vector<std::string> allowed_origins = {"*"};
  std::vector<std::string> allowed_methods = {"*"};
  std::vector<std::string> allowed_headers = {"*"};
  bool allow_credentials = false;

  bool enable_request_id_headers = false;
  bool disable_access_log = false;
  std::vector<std::string> unlogged_paths;
  bool disable_openapi = false;
  bool disable_web_page = false;
  bool dev_mode = false;  // Opens the routes that change the server's state.
  bool enable_responses_store = false;
  int64_t responses_store_bytes = int64_t{256} << 20;

  Seconds keep_alive_timeout{5};
  Seconds header_timeout{30};
  Seconds transfer_timeout{60};  // For a body or a reply that makes no progress.
  int64_t min_body_rate = 1024;  // Bytes a second, after `transfer_timeout`. 0 for any.
  Seconds sse_comment_interval{10};
  Seconds shutdown_delay{0};     // How long requests are still accepted after a signal.
  Seconds shutdown_timeout{25};  // How long a drain waits for running requests.
  int64_t max_body_bytes = int64_t{32} << 20;
  int max_json_depth = 128;
  int64_t stream_buffer_bytes = int64_t{256} << 10;  // Unsent output of one stream.
};

struct ProcessOptions {
  log::Level log_level = log::Level::info;
  log::Format log_format = log::Format::text;
  std::string system_root = "/";  // Holds the proc/ and sys/ that state our limits.
};

struct Options {
  SourceOptions source;
  EngineOptions engine;
  FrontendOptions frontend;
  ServerOptions server;
  ProcessOptions process;
  ParallelOptions parallel;
};

}  // namespace tokenmill
