#include "engine/options/compound_values.h"
#include "engine/options/field.h"
#include "engine/options/groups.h"
#include "engine/options/speculative_config.h"

namespace tokenmill::options::rows {

using enum InVllm;

namespace {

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

void store_speculation(Options& options, const ValueType&, const Value& value) {
  options.engine.speculation = parse_speculative_config(std::get<std::string>(value));
}

void store_task(Options& options, const ValueType& type, const Value& value) {
  EngineOptions& engine = options.engine;
  assign(engine.convert, type, value);
  if (engine.convert == EngineOptions::Convert::automatic) return;
  const bool generates = engine.convert == EngineOptions::Convert::none;
  engine.runner = generates ? EngineOptions::Runner::generate : EngineOptions::Runner::pooling;
}

void store_pooler(Options& options, const ValueType&, const Value& value) {
  options.engine.pooler = parse_pooler_config(std::get<std::string>(value));
}

}  // namespace

// clang-format off

Rows model() {
  using Dtype = EngineOptions::Dtype;
  using Format = EngineOptions::LoadFormat;
  using Quantization = EngineOptions::Quantization;
  return {
      works("--model", text(), field(&SourceOptions::model),
            "A folder, a GGUF file, or a Hugging Face name, which for GGUF ends as in :Q4_K_M. It "
            "may also be given without the flag."),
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
      works("--load-format",
            one_of({{"auto", Format::automatic}, {"safetensors", Format::safetensors},
                    {"pt", Format::pt}, {"gguf", Format::gguf}, {"dummy", Format::dummy}}),
            field(&EngineOptions::load_format),
            "Which weights to read: auto prefers safetensors to pytorch_model.bin, and dummy makes "
            "random ones."),
      works("--dtype",
            one_of({{"auto", Dtype::automatic}, {"float16", Dtype::float16}, {"half", Dtype::float16},
                    {"bfloat16", Dtype::bfloat16}, {"float32", Dtype::float32},
                    {"float", Dtype::float32}}),
            field(&EngineOptions::dtype),
            "The float type of the KV cache, and of weights that are stored wider."),
      works("--quantization -q",
            one_of({{"none", Quantization::none}, {"int8", Quantization::int8},
                    {"mxfp6", Quantization::mxfp6}, {"int4", Quantization::int4},
                    {"ascend", Quantization::ascend}, {"awq", Quantization::awq},
                    {"awq_marlin", Quantization::awq_marlin},
                    {"compressed-tensors", Quantization::compressed_tensors},
                    {"fp8", Quantization::fp8}, {"gguf", Quantization::gguf},
                    {"gptq", Quantization::gptq}, {"gptq_marlin", Quantization::gptq_marlin},
                    {"mxfp4", Quantization::mxfp4}}),
            field(&EngineOptions::quantization),
            "int8, mxfp6 and int4 quantize float weights while they load, and mxfp6 also quantized "
            "ones. The other names only confirm the format, which is detected from the files."),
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

Rows pooling() {
  using Runner = EngineOptions::Runner;
  using Convert = EngineOptions::Convert;
  return {
      works("--task",
            one_of({{"auto", Convert::automatic}, {"generate", Convert::none},
                    {"embed", Convert::embed}, {"embedding", Convert::embed},
                    {"classify", Convert::classify}, {"score", Convert::classify}}),
            {store_task}, "The older way to set --runner and --convert.", older),
      works("--runner",
            one_of({{"auto", Runner::automatic}, {"generate", Runner::generate},
                    {"pooling", Runner::pooling}}),
            field(&EngineOptions::runner), "Whether the model writes text or gives vectors."),
      works("--convert",
            one_of({{"auto", Convert::automatic}, {"none", Convert::none},
                    {"embed", Convert::embed}, {"classify", Convert::classify}}),
            field(&EngineOptions::convert), "What a pooling model's vectors are."),
      works("--override-pooler-config", json_object(), {store_pooler},
            "The same as --pooler-config.", older),
      works("--pooler-config", json_object(), {store_pooler},
            "Replaces the model's own pooling_type (LAST, CLS, MEAN or ALL), normalize, activation "
            "or dimensions.", newer),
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
            "Compute threads of each rank; by default all that affinity and the cgroup quota allow, "
            "shared out among a host's ranks.", none),
      works("VLLM_CPU_OMP_THREADS_BIND", text(), field(&EngineOptions::threads_bind),
            "CPUs such as 0-3,8, to bind one thread to each. Lists with bars between them "
            "are for a host's ranks, in order. auto and all bind only if a host has several ranks, "
            "and nobind never."),
      works("OMP_NUM_THREADS", text(), {store_outer_thread_count},
            "Compute threads, unless --threads or a list of CPUs is given."),
      works("TOKENMILL_ISA", text(), field(&EngineOptions::isa),
            "The instruction set for kernels; by default the fastest that this CPU runs."),
      works("TOKENMILL_SYSTEM_ROOT", text(), field(&ProcessOptions::system_root),
            "The folder whose proc/ and sys/ state the CPU and memory limits."),
  };
}

// clang-format on

}  // namespace tokenmill::options::rows
