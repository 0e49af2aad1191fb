#include "engine/options/groups.h"

namespace tokenmill::options::rows {

using enum InVllm;

// clang-format off

Rows without_meaning() {
  constexpr std::string_view kCpu = "the model runs on the CPU";
  constexpr std::string_view kNoGraphs = "kernels are compiled in advance, with no graphs to capture";
  constexpr std::string_view kRanks = "ranks start, load and exchange data in one way";
  constexpr std::string_view kOneProcess = "one process serves all clients";
  constexpr std::string_view kOneScheduler = "there is one scheduler, which tunes itself";
  constexpr std::string_view kNoPython = "the server runs no Python";
  constexpr std::string_view kNoPlugins = "there are no plugins";
  constexpr std::string_view kImageCache = "a repeated image is found in the prefix cache";
  constexpr std::string_view kOneKernel = "kernels are chosen for the CPU";
  constexpr std::string_view kOneGrammar = "all structured output goes through llguidance";
  constexpr std::string_view kAdapters = "every adapter stays in memory, whole and in one format";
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
      ignored("--disable-custom-all-reduce", boolean(), kRanks),
      ignored("--max-parallel-loading-workers", integer(), kRanks),
      ignored("VLLM_WORKER_MULTIPROC_METHOD VLLM_PORT TP_SOCKET_IFNAME HCCL_SOCKET_IFNAME", text(),
              kRanks),
      ignored("--api-server-count -asc", integer(), kOneProcess),
      ignored("--disable-frontend-multiprocessing", boolean(), kOneProcess),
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
      ignored("--disable-sliding-window", boolean(), "a model attends as it was trained to"),
      ignored("--attention-backend", text(), kOneKernel, newer),
      ignored("--disable-cascade-attn", boolean(), kOneKernel),
      ignored("VLLM_ATTENTION_BACKEND VLLM_CPU_SGL_KERNEL", text(), kOneKernel),
      ignored("--trust-remote-code", boolean(), "no code from a model is ever run"),
      ignored("--code-revision", text(), "no code from a model is ever run"),
      ignored("--ignore-patterns", words(), "only the files that are needed are downloaded"),
      ignored("--model-impl", text(), kNoPython),
      ignored("--use-tqdm-on-load", boolean(), kNoPython),
      ignored("--uvicorn-log-level", text(), kNoPython),
      ignored("--log-config-file VLLM_LOGGING_CONFIG_PATH", text(),
              "the log is not Python's: --log-format json gives JSON lines"),
      ignored("--enable-prompt-tokens-details", boolean(), "usage always counts cached tokens"),
      ignored("--additional-config", json_object(), kNoPlugins),
      ignored("VLLM_QAIC_NUM_CORES", text(), kNoPlugins),
      ignored("VLLM_PLUGINS VLLM_VERSION VLLM_ASCEND_LAZY_INIT USE_ACLGRAPH "
              "INFER_MODE CPU_AFFINITY_CONF PYTORCH_NPU_ALLOC_CONF HCCL_OP_EXPANSION_MODE "
              "RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES ENABLE_QWEN_HYPERDRIVE_OPT "
              "ENABLE_QWEN_MICROBATCH ENABLE_PHASE_AWARE_QKVO_QUANT DISABLE_QWEN_DP_PROJ",
              text(), kNoPlugins),
      ignored("--mm-processor-cache-gb", number(), kImageCache),
      ignored("--disable-mm-preprocessor-cache", boolean(), kImageCache, older),
      ignored("--guided-decoding-backend", text(), kOneGrammar, older),
      ignored("--guided-decoding-disable-fallback", boolean(), kOneGrammar, older),
      ignored("--enable-reasoning", boolean(), "--reasoning-parser alone turns it on", older),
      ignored("--enable-server-load-tracking", boolean(), "/load always counts"),
      ignored("--max-cpu-loras", integer(1), kAdapters),
      ignored("--lora-dtype", text(), kAdapters),
      ignored("--fully-sharded-loras", boolean(), kAdapters),
  };
}

Rows not_supported() {
  return {
      refused("--data-parallel-size -dp", integer(1), "running several replicas as one server", {"1"}),
      refused("--decode-context-parallel-size -dcp", integer(1), "splitting a context over ranks", {"1"}),
      refused("--kv-transfer-config", json_object(), "moving the KV cache between servers"),
      refused("--config-format", text(), "reading any config but config.json", {"auto", "hf"}),
      refused("--hf-config-path", text(), "reading any config but config.json"),
      refused("--tokenizer-mode", text(), "any other kind of tokenizer",
              {"auto", "hf", "slow"}),
      refused("--skip-tokenizer-init", boolean(), "serving without a tokenizer"),
      refused("VLLM_USE_MODELSCOPE", boolean(), "downloading from ModelScope"),
      refused("--enable-prompt-embeds", boolean(), "giving a prompt as embeddings"),
      refused("--logits-processors", words(), "running Python code"),
      refused("--tool-parser-plugin", text(), "running Python code"),
      refused("--middleware", text(), "running Python code"),
      refused("--enable-sleep-mode", boolean(), "sleep mode"),
      refused("--otlp-traces-endpoint", text(), "tracing"),
  };
}

// clang-format on

}  // namespace tokenmill::options::rows
