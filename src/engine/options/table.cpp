#include "engine/options/table.h"

#include <utility>

#include "engine/options/field.h"
#include "engine/options/rows.h"
#include "engine/options/speculative_config.h"

namespace tokenmill::options {
namespace {

using enum InVllm;
using namespace rows;

// A member of hf_overrides.
Field config_override(const char* key) {
  return {[key](Options& options, const ValueType& type, const Value& value) {
    const std::string json = to_text(type, value);
    std::string& overrides = options.engine.hf_overrides;
    if (json != "{}") overrides = with_member(overrides, key, json);
  }};
}

void store_cache_gibibytes(Options& options, const ValueType&, const Value& value) {
  const auto bytes = static_cast<int64_t>(std::get<double>(value) * 0x1p30);
  if (bytes > 0) options.engine.kv_cache_memory_bytes = bytes;
}

// OpenMP gives a count for each level of nesting.
void store_outer_thread_count(Options& options, const ValueType&, const Value& value) {
  const auto& counts = std::get<std::string>(value);
  assign(options.engine.omp_num_threads, {},
         convert_text("OMP_NUM_THREADS", integer(1, 4096), counts.substr(0, counts.find(','))));
}

void store_no_request_log(Options& options, const ValueType&, const Value& value) {
  options.frontend.enable_log_requests = !std::get<bool>(value);
}

void store_speculation(Options& options, const ValueType&, const Value& value) {
  options.engine.speculation = parse_speculative_config(std::get<std::string>(value));
}

// clang-format off

Rows general() {
  using enum log::Level;
  return {
      works("--config", text(), {},
            "A YAML file of options, with flag names for keys. The command line wins over it."),
      works("--help -h", {.kind = Kind::text, .may_be_bare = true}, {},
            "Print the options, or with --help=WORD those whose name or group holds the word."),
      works("VLLM_LOGGING_LEVEL",
            one_of({{"debug", debug}, {"info", info}, {"warning", warning}, {"warn", warning},
                    {"error", error}, {"critical", critical}}),
            field(&ProcessOptions::log_level), "The least severe lines to log."),
  };
}

Rows model() {
  using Dtype = EngineOptions::Dtype;
  using Quantization = EngineOptions::Quantization;
  return {
      works("--model", text(), field(&SourceOptions::model),
            "A folder or a Hugging Face name. It may also be given without the flag."),
      works("--tokenizer", text(), field(&SourceOptions::tokenizer),
            "The folder or name of a tokenizer to use instead of the model's."),
      works("--revision", text(), field(&SourceOptions::revision),
            "The model's branch, tag or commit."),
      works("--tokenizer-revision", text(), field(&SourceOptions::tokenizer_revision),
            "The tokenizer's branch, tag or commit."),
      works("--download-dir", text(), field(&SourceOptions::download_dir),
            "Where downloads go, instead of the Hugging Face cache."),
      works("--hf-token", {.kind = Kind::text, .secret = true, .may_be_bare = true},
            field(&SourceOptions::hf_token),
            "The token for gated and private models. Without one, HF_TOKEN or the saved login."),
      works("HF_HOME HF_HUB_CACHE HF_ENDPOINT HF_TOKEN HF_HUB_OFFLINE",
            {.kind = Kind::text, .secret = true}, {}, "As for Hugging Face's own client."),
      works("--dtype",
            one_of({{"auto", Dtype::automatic}, {"float16", Dtype::float16}, {"half", Dtype::float16},
                    {"bfloat16", Dtype::bfloat16}, {"float32", Dtype::float32},
                    {"float", Dtype::float32}}),
            field(&EngineOptions::dtype),
            "The float type of the KV cache, and of weights that are stored wider."),
      works("--quantization -q",
            one_of({{"none", Quantization::none}, {"int8", Quantization::int8},
                    {"mxfp6", Quantization::mxfp6}}),
            field(&EngineOptions::quantization), "Quantize the weights while they load."),
      works("--max-model-len",
            {.kind = Kind::size, .least = 1,
             .choices = {{"auto", EngineOptions::kFitMemory}, {"-1", EngineOptions::kFitMemory}}},
            field(&EngineOptions::max_model_len),
            "The most tokens of prompt plus output; by default the model's limit. "
            "-1 or auto takes as many as fit in memory."),
      works("VLLM_ALLOW_LONG_MAX_MODEL_LEN", boolean(),
            field(&EngineOptions::allow_long_max_model_len),
            "Let --max-model-len exceed the length that the model was trained for."),
      works("--hf-overrides", json_object(), field(&EngineOptions::hf_overrides),
            "Keys that replace those of config.json."),
      works("--rope-scaling", json_object(), config_override("rope_scaling"),
            "Replaces rope_scaling in config.json.", older),
      works("--rope-theta", number(1, kNoLimit), config_override("rope_theta"),
            "Replaces rope_theta in config.json.", older),
  };
}

Rows weight_cache() {
  return {
      works("--weight-cache-dir TOKENMILL_WEIGHT_CACHE_DIR", text(),
            field(&EngineOptions::weight_cache_dir),
            "Where packed weights are kept for fast starts; by default tokenmill/weights in "
            "XDG_CACHE_HOME or ~/.cache.", none),
      works("--weight-cache-bytes TOKENMILL_WEIGHT_CACHE_BYTES", size(0, kNoLimit),
            field(&EngineOptions::weight_cache_bytes),
            "The size of that folder. The least recently used files make room.", none),
      works("--enforce-eager", boolean(), field(&EngineOptions::enforce_eager),
            "Pack the weights in memory at each start, and keep no copy."),
      works("--enable-eager", boolean(), field(&EngineOptions::enforce_eager),
            "The same as --enforce-eager.", none),
  };
}

Rows cache() {
  using enum EngineOptions::KvCacheDtype;
  constexpr std::string_view kFp8 = "selects mxint8, which is the 8-bit KV format here";
  return {
      works("--kv-cache-dtype",
            one_of({{"auto", automatic}, {"float16", float16}, {"bfloat16", bfloat16},
                    {"float32", float32}, {"mxint8", mxint8}, {"fp8", mxint8, kFp8},
                    {"fp8_e4m3", mxint8, kFp8}, {"fp8_e5m2", mxint8, kFp8}}),
            field(&EngineOptions::kv_cache_dtype),
            "The format of cached keys and values. The fp8 names select mxint8."),
      works("--gpu-memory-utilization", number(0.0001, 1),
            field(&EngineOptions::gpu_memory_utilization),
            "The share of usable memory for weights, scratch and KV cache together. With no cache "
            "size given it is 0.9, and idle cached pages take at most 4 GiB."),
      works("VLLM_CPU_KVCACHE_SPACE", number(), {store_cache_gibibytes},
            "The KV cache's size in GiB. It wins over --gpu-memory-utilization."),
      works("--kv-cache-memory-bytes", size(1, kNoLimit),
            field(&EngineOptions::kv_cache_memory_bytes),
            "The KV cache's size in bytes. It wins over VLLM_CPU_KVCACHE_SPACE."),
      works("--num-gpu-blocks-override", integer(1), field(&EngineOptions::num_gpu_blocks_override),
            "The KV cache's size in blocks. It wins over all other sizes."),
      works("--block-size", integer(1, 256), field(&EngineOptions::block_size),
            "Tokens in a block of the KV cache, rounded up to a multiple of 16. "
            "It never changes results."),
      works("--enable-prefix-caching", boolean(), field(&EngineOptions::enable_prefix_caching),
            "Reuse the cached start of earlier prompts. It never changes results."),
  };
}

Rows scheduling() {
  using enum EngineOptions::SchedulingPolicy;
  return {
      works("--max-num-seqs", integer(1), field(&EngineOptions::max_num_seqs),
            "The most sequences that run at once."),
      works("--max-num-batched-tokens", size(1), field(&EngineOptions::max_num_batched_tokens),
            "An upper bound on the tokens in one step."),
      works("--max-num-queued-reqs", integer(), field(&EngineOptions::max_num_queued_reqs),
            "The most requests that wait for their turn. Further ones get status 503.", newer),
      works("--scheduling-policy", one_of({{"fcfs", fcfs}, {"priority", priority}}),
            field(&EngineOptions::scheduling_policy),
            "Serve in order of arrival, or the lowest priority value first."),
      works("--speculative-config -sc", json_object(), {store_speculation},
            "How tokens are drafted: by method ngram, the default, or by a smaller model. A "
            "num_speculative_tokens of 0 turns it off. It never changes results. The keys are in "
            "docs/speculation.md."),
      works("--stall-timeout", seconds(0.001), field(&EngineOptions::stall_timeout),
            "Seconds that one step may take before the server fails its requests and exits.", none),
  };
}

Rows cpu() {
  return {
      works("--threads", integer(1, 4096), field(&EngineOptions::threads),
            "Compute threads; by default as many as affinity and the cgroup quota allow.", none),
      works("VLLM_CPU_OMP_THREADS_BIND", text(), field(&EngineOptions::threads_bind),
            "CPUs such as 0-3,8, to bind one thread to each. Of several lists with bars between "
            "them, the first counts. auto, all and nobind leave threads unbound."),
      works("OMP_NUM_THREADS", text(), {store_outer_thread_count},
            "Compute threads, unless --threads or a list of CPUs is given."),
      works("TOKENMILL_ISA", text(), field(&EngineOptions::isa),
            "The instruction set for kernels; by default the fastest that this CPU runs."),
      works("TOKENMILL_SYSTEM_ROOT", text(), field(&ProcessOptions::system_root),
            "The folder whose proc/ and sys/ state the CPU and memory limits."),
  };
}

Rows generation() {
  using enum EngineOptions::LogprobsMode;
  using Format = FrontendOptions::ContentFormat;
  return {
      works("--served-model-name", words(), field(&FrontendOptions::served_model_names),
            "The names that requests may use; by default the model's. Replies carry the first."),
      works("--chat-template", text(), field(&FrontendOptions::chat_template),
            "A Jinja file, or its text, to use instead of the model's template."),
      works("--chat-template-content-format",
            one_of({{"auto", Format::automatic}, {"string", Format::string},
                    {"openai", Format::openai}}),
            field(&FrontendOptions::chat_template_content_format),
            "Whether the template gets a message's content as a string or as a list of parts."),
      works("--default-chat-template-kwargs", json_object(),
            field(&FrontendOptions::default_chat_template_kwargs),
            "Variables for the template. A request's chat_template_kwargs win over them.", newer),
      works("--trust-request-chat-template", boolean(),
            field(&FrontendOptions::trust_request_chat_template),
            "Let a request bring its own template.", newer),
      works("--response-role", text(), field(&FrontendOptions::response_role),
            "The role of the message in a chat reply."),
      works("--generation-config", text(), field(&FrontendOptions::generation_config),
            "Where sampling defaults come from: auto for the model's generation_config.json, "
            "vllm for no file, or a folder that holds one."),
      works("--override-generation-config", json_object(),
            field(&FrontendOptions::override_generation_config),
            "Sampling defaults that win over that file's."),
      works("--seed", integer(-kNoLimit, kNoLimit), field(&EngineOptions::seed),
            "Makes the requests that bring no seed repeatable."),
      works("--max-logprobs", integer(EngineOptions::kUnlimited), field(&EngineOptions::max_logprobs),
            "The most logprobs that a request may ask for per token, or -1 for no limit."),
      works("--logprobs-mode",
            one_of({{"raw_logprobs", raw_logprobs}, {"raw_logits", raw_logits},
                    {"processed_logprobs", processed_logprobs},
                    {"processed_logits", processed_logits}}),
            field(&EngineOptions::logprobs_mode),
            "Report logprobs or logits, from before or after the sampling rules."),
      works("--return-tokens-as-token-ids", boolean(),
            field(&FrontendOptions::return_tokens_as_token_ids),
            "Write the tokens in logprobs as token_id:7."),
      works("--stream-interval", integer(1), field(&FrontendOptions::stream_interval),
            "Tokens in each streamed chunk.", newer),
  };
}

Rows http() {
  return {
      works("--host", text(), field(&ServerOptions::host),
            "The address to listen on; by default all interfaces."),
      works("--port", {.kind = Kind::integer, .most = 65535, .may_be_unset = false},
            field(&ServerOptions::port), "The port to listen on, or 0 for any free one."),
      works("--uds", text(), field(&ServerOptions::uds),
            "A Unix socket to listen on instead of the host and port."),
      works("--api-key VLLM_API_KEY", {.kind = Kind::words, .secret = true},
            field(&ServerOptions::api_keys), "Keys, one of which a request must bear."),
      works("--root-path", text(), field(&ServerOptions::root_path),
            "The path prefix under which a proxy exposes the server."),
      works("--allowed-origins", json_list(), field(&ServerOptions::allowed_origins),
            "The origins that CORS allows."),
      works("--allowed-methods", json_list(), field(&ServerOptions::allowed_methods),
            "The methods that CORS allows."),
      works("--allowed-headers", json_list(), field(&ServerOptions::allowed_headers),
            "The headers that CORS allows."),
      works("--allow-credentials", boolean(), field(&ServerOptions::allow_credentials),
            "Let CORS requests carry credentials."),
      works("--enable-request-id-headers", boolean(),
            field(&ServerOptions::enable_request_id_headers), "Put X-Request-Id on replies."),
      works("VLLM_HTTP_TIMEOUT_KEEP_ALIVE", seconds(0), field(&ServerOptions::keep_alive_timeout),
            "Seconds that an idle connection stays open."),
      works("--sse-comment-interval", seconds(0.001), field(&ServerOptions::sse_comment_interval),
            "Seconds of silence after which a stream sends a comment, so that proxies wait.", none),
      works("--shutdown-timeout", seconds(0), field(&ServerOptions::shutdown_timeout),
            "Seconds that running requests get to finish after SIGTERM or SIGINT.", newer),
      works("--max-body-bytes", size(1, kNoLimit), field(&ServerOptions::max_body_bytes),
            "The largest request body.", none),
      works("--max-json-depth", integer(1, 1024), field(&ServerOptions::max_json_depth),
            "The deepest nesting in a request body.", none),
      works("--stream-buffer-bytes", size(1, kNoLimit), field(&ServerOptions::stream_buffer_bytes),
            "Unsent output past which a slow client gets its tokens in larger chunks.", none),
  };
}

Rows logging() {
  return {
      works("--enable-log-requests", boolean(), field(&FrontendOptions::enable_log_requests),
            "Log each request as it arrives, and at level debug its prompt too."),
      works("--max-log-len", integer(), field(&FrontendOptions::max_log_len),
            "The most characters of a prompt to log."),
      works("--disable-log-requests", boolean(), {store_no_request_log},
            "The opposite of --enable-log-requests.", older),
      works("--disable-log-stats", boolean(), field(&FrontendOptions::disable_log_stats),
            "Leave out the periodic line on throughput and cache use."),
      works("--disable-uvicorn-access-log", boolean(), field(&ServerOptions::disable_access_log),
            "Leave out the line for each HTTP request."),
  };
}

Rows without_meaning() {
  constexpr std::string_view kCpu = "the model runs on the CPU";
  constexpr std::string_view kNoGraphs = "kernels are compiled in advance, with no graphs to capture";
  constexpr std::string_view kOneProcess = "the server is one process";
  constexpr std::string_view kOneScheduler = "there is one scheduler, which tunes itself";
  constexpr std::string_view kNoPython = "the server runs no Python";
  constexpr std::string_view kNoPlugins = "there are no plugins";
  constexpr std::string_view kTextOnly = "models take only text";
  constexpr std::string_view kOneKernel = "kernels are chosen for the CPU";
  constexpr std::string_view kNoGrammars = "there are no structured-output back ends to choose from";
  return {
      ignored("--device", text(), kCpu, older),
      ignored("--device-group", any_json(), kCpu, none),
      ignored("--swap-space", number(), kCpu, older),
      ignored("--cpu-offload-gb", number(), kCpu),
      ignored("CUDA_VISIBLE_DEVICES ASCEND_RT_VISIBLE_DEVICES QAIC_VISIBLE_DEVICES", text(), kCpu),
      ignored("--max-seq-len-to-capture", integer(), kNoGraphs, older),
      ignored("--compilation-config -O -cc", any_json(), kNoGraphs),
      ignored("--optimization-level", integer(), kNoGraphs, newer),
      ignored("--cuda-graph-sizes", words(), kNoGraphs, older),
      ignored("--cudagraph-capture-sizes", words(), kNoGraphs, newer),
      ignored("--max-cudagraph-capture-size", integer(), kNoGraphs, newer),
      ignored("--distributed-executor-backend", text(), kOneProcess),
      ignored("--distributed-init-method", text(), kOneProcess, none),
      ignored("--master-addr", text(), kOneProcess, newer),
      ignored("--master-port", integer(), kOneProcess, newer),
      ignored("--enable-expert-parallel -ep", boolean(), kOneProcess),
      ignored("--disable-custom-all-reduce", boolean(), kOneProcess),
      ignored("--max-parallel-loading-workers", integer(), kOneProcess),
      ignored("--api-server-count -asc", integer(), kOneProcess),
      ignored("--disable-frontend-multiprocessing", boolean(), kOneProcess),
      ignored("VLLM_WORKER_MULTIPROC_METHOD VLLM_PORT VLLM_HOST_IP GLOO_SOCKET_IFNAME "
              "TP_SOCKET_IFNAME HCCL_SOCKET_IFNAME", text(), kOneProcess),
      ignored("--enable-chunked-prefill", boolean(),
              "prompts are always computed in chunks, which never changes results"),
      ignored("--async-scheduling", boolean(), kOneScheduler),
      ignored("--disable-async-output-proc", boolean(), kOneScheduler, older),
      ignored("--num-scheduler-steps", integer(), kOneScheduler, older),
      ignored("--preemption-mode", text(), kOneScheduler, older),
      ignored("--max-num-partial-prefills", integer(), kOneScheduler),
      ignored("--max-long-partial-prefills", integer(), kOneScheduler),
      ignored("--long-prefill-token-threshold", integer(), kOneScheduler),
      ignored("--disable-hybrid-kv-cache-manager", boolean(), kOneScheduler),
      ignored("VLLM_USE_V1", text(), kOneScheduler),
      ignored("--prefix-caching-hash-algo", text(), "prefixes are matched on their exact tokens"),
      ignored("--calculate-kv-scales", boolean(), "an 8-bit cache always computes its own scales"),
      ignored("--disable-sliding-window", boolean(), "the context never exceeds a model's window"),
      ignored("--attention-backend", text(), kOneKernel, newer),
      ignored("--disable-cascade-attn", boolean(), kOneKernel),
      ignored("VLLM_ATTENTION_BACKEND VLLM_CPU_SGL_KERNEL", text(), kOneKernel),
      ignored("--trust-remote-code", boolean(), "no code from a model is ever run"),
      ignored("--code-revision", text(), "no code from a model is ever run"),
      ignored("--ignore-patterns", words(), "only the files that are needed are downloaded"),
      ignored("--model-impl", text(), kNoPython),
      ignored("--use-tqdm-on-load", boolean(), kNoPython),
      ignored("--uvicorn-log-level", text(), kNoPython),
      ignored("--disable-fastapi-docs", boolean(), kNoPython),
      ignored("--enable-prompt-tokens-details", boolean(), "usage always counts cached tokens"),
      ignored("--additional-config", json_object(), kNoPlugins),
      ignored("VLLM_PLUGINS VLLM_VERSION VLLM_QAIC_NUM_CORES VLLM_ASCEND_LAZY_INIT USE_ACLGRAPH "
              "INFER_MODE CPU_AFFINITY_CONF PYTORCH_NPU_ALLOC_CONF HCCL_OP_EXPANSION_MODE "
              "RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES ENABLE_QWEN_HYPERDRIVE_OPT "
              "ENABLE_QWEN_MICROBATCH ENABLE_PHASE_AWARE_QKVO_QUANT DISABLE_QWEN_DP_PROJ",
              text(), kNoPlugins),
      ignored("--limit-mm-per-prompt", json_object(), kTextOnly),
      ignored("--mm-processor-kwargs", json_object(), kTextOnly),
      ignored("--mm-processor-cache-gb", number(), kTextOnly),
      ignored("--disable-mm-preprocessor-cache", boolean(), kTextOnly, older),
      ignored("--allowed-local-media-path", text(), kTextOnly),
      ignored("--allowed-media-domains", words(), kTextOnly, newer),
      ignored("--language-model-only", boolean(), kTextOnly, newer),
      ignored("--guided-decoding-backend", text(), kNoGrammars, older),
      ignored("--guided-decoding-disable-fallback", boolean(), kNoGrammars, older),
      ignored("--guided-decoding-disable-any-whitespace", boolean(), kNoGrammars, older),
      ignored("--guided-decoding-disable-additional-properties", boolean(), kNoGrammars, older),
      ignored("--structured-outputs-config", json_object(), kNoGrammars, newer),
  };
}

Rows not_supported() {
  constexpr std::string_view kParallel = "running on several processes";
  constexpr std::string_view kPooling = "pooling";
  return {
      refused("--tensor-parallel-size -tp", integer(1), kParallel, {"1"}),
      refused("--pipeline-parallel-size -pp", integer(1), kParallel, {"1"}),
      refused("--data-parallel-size -dp", integer(1), kParallel, {"1"}),
      refused("--decode-context-parallel-size -dcp", integer(1), kParallel, {"1"}),
      refused("--nnodes -n", integer(1), kParallel, {"1"}, newer),
      refused("--node-rank -r", integer(), kParallel, {"0"}, newer),
      refused("--distributed-rank", integer(), kParallel, {"0"}, none),
      refused("--headless", boolean(), kParallel),
      refused("--kv-transfer-config", json_object(), "moving the KV cache between servers"),
      refused("--ssl-keyfile", text(), "TLS"),
      refused("--ssl-certfile", text(), "TLS"),
      refused("--ssl-ca-certs", text(), "TLS"),
      refused("--ssl-cert-reqs", integer(), "TLS", {"0"}),
      refused("--enable-ssl-refresh", boolean(), "TLS"),
      refused("--enable-auto-tool-choice", boolean(), "tool calling"),
      refused("--tool-call-parser", text(), "tool calling"),
      refused("--tool-parser-plugin", text(), "tool calling"),
      refused("--exclude-tools-when-tool-choice-none", boolean(), "tool calling"),
      refused("--reasoning-parser", text(), "parsing reasoning"),
      refused("--enable-reasoning", boolean(), "parsing reasoning", {}, older),
      refused("--enable-lora", boolean(), "LoRA"),
      refused("--lora-modules", words(), "LoRA"),
      refused("--max-loras", integer(1), "LoRA", {"1"}),
      refused("--max-lora-rank", integer(1), "LoRA", {"16"}),
      refused("--max-cpu-loras", integer(1), "LoRA"),
      refused("--lora-dtype", text(), "LoRA", {"auto"}),
      refused("VLLM_ALLOW_RUNTIME_LORA_UPDATING", boolean(), "LoRA"),
      refused("--runner", text(), kPooling, {"auto", "generate"}),
      refused("--convert", text(), kPooling, {"auto", "none"}),
      refused("--task", text(), kPooling, {"auto", "generate"}, older),
      refused("--override-pooler-config", json_object(), kPooling, {}, older),
      refused("--pooler-config", json_object(), kPooling, {}, newer),
      refused("--load-format", text(), "loading anything but safetensors", {"auto", "safetensors"}),
      refused("--config-format", text(), "reading any config but config.json", {"auto", "hf"}),
      refused("--hf-config-path", text(), "reading any config but config.json"),
      refused("--tokenizer-mode", text(), "using any tokenizer but tokenizer.json",
              {"auto", "hf", "slow"}),
      refused("--skip-tokenizer-init", boolean(), "serving without a tokenizer"),
      refused("VLLM_USE_MODELSCOPE", boolean(), "downloading from ModelScope"),
      refused("--enable-prompt-embeds", boolean(), "giving a prompt as embeddings"),
      refused("--logits-processors", words(), "running Python code"),
      refused("--middleware", text(), "running Python code"),
      refused("--enable-force-include-usage", boolean(), "adding usage that was not asked for"),
      refused("--enable-sleep-mode", boolean(), "sleep mode"),
      refused("--otlp-traces-endpoint", text(), "tracing"),
  };
}

// clang-format on

}  // namespace

const Table& table() {
  static const Table groups = {
      {"General", general()},
      {"Model", model()},
      {"Packed weights", weight_cache()},
      {"KV cache", cache()},
      {"Scheduling", scheduling()},
      {"CPU", cpu()},
      {"Chat and sampling", generation()},
      {"HTTP server", http()},
      {"Logging", logging()},
      {"Accepted, with no effect", without_meaning()},
      {"Not supported", not_supported()},
  };
  return groups;
}

std::vector<const Option*> all_options(const Table& known) {
  std::vector<const Option*> flat;
  for (const Group& group : known) {
    for (const Option& option : group.options) flat.push_back(&option);
  }
  return flat;
}

}  // namespace tokenmill::options
