#include <gmock/gmock.h>

#include <random>

#include "base/strings.h"
#include "engine/options/parsing.h"

namespace tokenmill::options {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::ThrowsMessage;

TEST(CommandLine, TakesTheModelAnywhere) {
  for (const Arguments& arguments : std::vector<Arguments>{{"m", "--port", "1"},
                                                           {"--port", "1", "m"},
                                                           {"--enforce-eager", "m"},
                                                           {"--model", "m"},
                                                           {"--api-key", "k", "--", "m"},
                                                           {"m", "--model=other"}}) {
    const Options options = parse_exactly(arguments).options;
    EXPECT_EQ(options.source.model, "m");
    EXPECT_THAT(options.frontend.served_model_names, ElementsAre("m"));
  }
  EXPECT_THAT([] { parse_exactly({"--api-key", "k", "m"}); },
              ThrowsMessage<Error>(HasSubstr("no model is given")));
}

TEST(CommandLine, TakesEverySpellingOfAFlag) {
  for (const Arguments& arguments :
       std::vector<Arguments>{{"--max-num-seqs", "7"},
                              {"--max-num-seqs=7"},
                              {"--max_num-seqs", "7"},
                              {"--max-num-seq", "7"},
                              {"--max_num_s=7"},
                              {"--max-num-seqs", "3", "--max-num-seqs", "7"}}) {
    EXPECT_EQ(parse(arguments).engine.max_num_seqs, 7) << arguments.front();
  }
  for (const Arguments& arguments :
       std::vector<Arguments>{{"-q", "int8"}, {"-q=int8"}, {"-qint8"}, {"--quant", "INT8"}}) {
    EXPECT_EQ(parse(arguments).engine.quantization, EngineOptions::Quantization::int8);
  }
  for (const Arguments& arguments :
       std::vector<Arguments>{{"-O3"}, {"-O", "3"}, {"-O.level=3"}, {"-O", R"({"level": 3})"}}) {
    EXPECT_THAT(resolved(arguments).notes, ElementsAre(HasSubstr("--compilation-config")));
  }
}

TEST(CommandLine, ResolvesPrefixesAsSomeVllmDoes) {
  EXPECT_EQ(parse({"--tokenizer", "t"}).source.tokenizer, "t");  // Also a prefix of others.
  EXPECT_EQ(find_flag("--trust").option->name(), "--trust-remote-code");
  EXPECT_EQ(find_flag("--distributed").option->name(), "--distributed-executor-backend");
  EXPECT_EQ(find_flag("--stream").option->name(), "--stream-interval");
  EXPECT_EQ(find_flag("--thr").option->name(), "--threads");
  EXPECT_THAT(failure({"--max-num", "1"}),
              AllOf(HasSubstr("ambiguous"), HasSubstr("--max-num-batched-tokens")));
}

TEST(CommandLine, SuggestsANearFlag) {
  EXPECT_EQ(failure({"--max-modle-len=1"}),
            "unknown option --max-modle-len; did you mean --max-model-len?");
  EXPECT_EQ(failure({"-port", "1"}), "unknown option -port; did you mean --port?");
  EXPECT_EQ(failure({"--frobnicate"}), "unknown option --frobnicate");
}

TEST(CommandLine, ReadsSwitches) {
  EXPECT_FALSE(parse({"--no-enable-prefix-caching"}).engine.enable_prefix_caching);
  EXPECT_TRUE(parse({"--no_enable_prefix_caching", "--enable-prefix-caching"})
                  .engine.enable_prefix_caching);
  EXPECT_TRUE(parse({"--no-disable-log-requests"}).frontend.enable_log_requests);
  EXPECT_FALSE(parse({"--disable-log-requests"}).frontend.enable_log_requests);
  EXPECT_THAT(failure({"--enable-prefix-caching=false"}), HasSubstr("--no-enable-prefix-caching"));
  EXPECT_THAT(failure({"--enable-prefix-caching", "false"}), HasSubstr("takes no value"));
}

TEST(CommandLine, ReadsLists) {
  EXPECT_THAT(parse({"--served-model-name", "a", "b c", "--port", "1"}).frontend.served_model_names,
              ElementsAre("a", "b c"));
  EXPECT_THAT(parse({"--allowed-origins", R"(["a", "b"])"}).server.allowed_origins,
              ElementsAre("a", "b"));
  EXPECT_THAT(failure({"--allowed-origins", "*"}), HasSubstr("JSON list"));
  EXPECT_THAT(parse({"--api-key", "", "k"}).server.api_keys, ElementsAre("k"));
}

TEST(CommandLine, UnsetsWithNoneOrNothing) {
  for (const char* unset : {"None", ""}) {
    EXPECT_EQ(parse({"--max-model-len", "9", "--max-model-len", unset}).engine.max_model_len,
              std::nullopt);
    EXPECT_THAT(parse({"--api-key", unset}).server.api_keys, IsEmpty());
    EXPECT_EQ(failure({"--tool-call-parser", unset}), "no failure");
    EXPECT_THAT(failure({"--port", unset}), HasSubstr("whole number"));
  }
  EXPECT_EQ(parse({"--hf-token", "--port", "1"}).source.hf_token, "");
}

TEST(CommandLine, ReadsSizes) {
  const std::map<std::string, int64_t> sizes = {
      {"1k", 1000},      {"1K", 1024},    {"25.6k", 25600},  {"1.001k", 1001},
      {"2m", 2'000'000}, {"3M", 3 << 20}, {"4G", 4LL << 30}, {"0.5g", 500'000'000},
      {"4_096", 4096},   {" 12 ", 12},    {"1T", 1LL << 40}};
  for (const auto& [text, bytes] : sizes) {
    EXPECT_EQ(parse({"--kv-cache-memory-bytes", text}).engine.kv_cache_memory_bytes, bytes) << text;
  }
  for (const char* bad :
       {"1.5K", "k", "1kb", "1.5", "0", "-2", "nan", "infk", "8388608T", "1e99"}) {
    EXPECT_THAT(failure({"--kv-cache-memory-bytes", bad}), HasSubstr("must be")) << bad;
  }
  EXPECT_EQ(failure({"--max-model-len", "3G"}),
            "--max-model-len must be at most 2147483647, not '3G'");
  EXPECT_EQ(parse({"--max-model-len", "-1"}).engine.max_model_len, EngineOptions::kFitMemory);
  EXPECT_EQ(parse({"--seed", "9223372036854775807"}).engine.seed, INT64_MAX);
}

TEST(CommandLine, BuildsJsonFromDottedKeys) {
  EXPECT_EQ(parse({"--hf_overrides.a_b.c", "1", "--hf-overrides.a_b.d=text", "--hf-overrides",
                   R"({"replaced": 1})", "--hf-overrides.l+", "p,q", "--hf-overrides.l+", "r",
                   "--hf-overrides.a_b", R"({"e": [true]})"})
                .engine.hf_overrides,
            R"({"a_b":{"c":1,"d":"text","e":[true]},"l":["p","q","r"]})");
  EXPECT_THAT(failure({"--port.a", "1"}), HasSubstr("not a JSON option"));
  EXPECT_THAT(failure({"--hf-overrides", "{'a': 1}"}), HasSubstr("--hf-overrides: invalid JSON"));
  EXPECT_THAT(failure({"--hf-overrides", "image=2"}), HasSubstr("JSON object"));
}

TEST(CommandLine, FoldsRopeFlagsIntoTheOverrides) {
  EXPECT_EQ(parse({"--rope-theta", "0.5e1", "--rope-scaling.factor", "2", "--hf-overrides",
                   R"({"rope_theta": 1, "x": 0})"})
                .engine.hf_overrides,
            R"({"rope_theta":5,"x":0,"rope_scaling":{"factor":2}})");
}

TEST(CommandLine, KeepsSequencesWithinTheTokenBudget) {
  EXPECT_EQ(parse({"--max-num-batched-tokens", "64"}).engine.max_num_seqs, 64);
  EXPECT_THAT(failure({"--max-num-batched-tokens", "64", "--max-num-seqs", "65"}),
              HasSubstr("must be at least --max-num-seqs"));
}

TEST(CommandLine, PrefersFlagsToVariables) {
  const Variables variables = {{"VLLM_API_KEY", "secret\n"},
                               {"VLLM_CPU_KVCACHE_SPACE", "0.5"},
                               {"OMP_NUM_THREADS", "3,2"},
                               {"VLLM_LOGGING_LEVEL", "WARNING"},
                               {"VLLM_HTTP_TIMEOUT_KEEP_ALIVE", ""}};
  const Options plain = parse({"--api-key", ""}, variables);
  EXPECT_THAT(plain.server.api_keys, ElementsAre("secret"));
  EXPECT_EQ(plain.engine.kv_cache_memory_bytes, 1 << 29);
  EXPECT_EQ(plain.engine.omp_num_threads, 3);
  EXPECT_EQ(plain.process.log_level, log::Level::warning);
  EXPECT_EQ(plain.server.keep_alive_timeout, Seconds(5));

  const Options flagged = parse({"--api-key", "k", "--kv-cache-memory-bytes", "1M"}, variables);
  EXPECT_THAT(flagged.server.api_keys, ElementsAre("k"));
  EXPECT_EQ(flagged.engine.kv_cache_memory_bytes, 1 << 20);

  EXPECT_EQ(parse({}, {{"VLLM_CPU_KVCACHE_SPACE", "0"}}).engine.kv_cache_memory_bytes,
            std::nullopt);
  EXPECT_THAT(failure({}, {{"OMP_NUM_THREADS", "many"}}), HasSubstr("OMP_NUM_THREADS must be"));
}

TEST(CommandLine, NeverRepeatsASecret) {
  for (const Arguments& arguments : std::vector<Arguments>{{"--api-key=a", "hunter2"},
                                                           {"--hf-token", "a", "hunter2"},
                                                           {"--api-key hunter2"},
                                                           {"--api-kye=hunter2"},
                                                           {"--api-key", "-hunter2"}}) {
    EXPECT_THAT(failure(arguments), AllOf(Not("no failure"), Not(HasSubstr("hunter2"))));
  }
}

TEST(CommandLine, GivesOptionsOrAnErrorForAnyArguments) {
  const Arguments values = {"",    "-",    "--",   "1",    "-1",  "1e400", "None", "{",  "{}",
                            "[1]", "[{}]", "null", "\xff", "a,b", "true",  "4K",   "0.5"};
  const Arguments endings = {"", "", "", "=", ".", ".a", ".a+", ".a.b", ".+", ".\xff"};
  std::mt19937 random(1);
  const auto pick = [&](const auto& list) { return list[random() % list.size()]; };
  int accepted = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    Arguments arguments;
    const std::string flag(pick(split(pick(all_options())->names, ' ')));
    for (int repeat = 0; repeat <= trial % 2; ++repeat) {
      arguments.insert(arguments.end(), {flag + pick(endings), pick(values)});
    }
    // Any exception but Error fails the test.
    accepted += failure(arguments, {{flag, pick(values)}}) == "no failure" ? 1 : 0;
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace tokenmill::options
