#include <gmock/gmock.h>

#include "base/temporary_folder.h"
#include "engine/options/parsing.h"

namespace tokenmill::options {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class ConfigFile : public testing::Test {
 protected:
  Arguments with(std::string_view yaml, Arguments others = {}) const {
    others.insert(others.end(), {"--config", folder_.write("options.yaml", yaml)});
    return others;
  }

 private:
  TemporaryFolder folder_;
};

TEST_F(ConfigFile, TakesEveryKindOfValue) {
  const Options options = parse_exactly(with(R"(
model: org/name  # A comment.
max_model_len: 4K
max-num-seq: "16"
revision: 1.10
served-model-name:
  - a
  - 007
api-key: 0123
allowed-origins: [x]
enable-prefix-caching: False
enable-log-requests: yes
quantization: false
hf-token: true
tokenizer: null
hf-overrides: {a: {b: 1, c: "1", d: 0.5, e: true, f: null, g: [n, inf]}}
override-generation-config: '{"top_k": 3}'
default-chat-template-kwargs.think: false
)"))
                              .options;
  EXPECT_EQ(options.source.model, "org/name");
  EXPECT_EQ(options.engine.max_model_len, 4096);
  EXPECT_EQ(options.engine.max_num_seqs, 16);
  EXPECT_EQ(options.source.revision, "1.10");
  EXPECT_THAT(options.frontend.served_model_names, ElementsAre("a", "007"));
  EXPECT_THAT(options.server.api_keys, ElementsAre("0123"));
  EXPECT_THAT(options.server.allowed_origins, ElementsAre("x"));
  EXPECT_FALSE(options.engine.enable_prefix_caching);
  EXPECT_TRUE(options.frontend.enable_log_requests);
  EXPECT_EQ(options.source.hf_token, "");
  EXPECT_EQ(options.source.tokenizer, "");
  EXPECT_EQ(options.engine.hf_overrides,
            R"({"a":{"b":1,"c":"1","d":0.5,"e":true,"f":null,"g":["n","inf"]}})");
  EXPECT_EQ(options.frontend.override_generation_config, R"({"top_k":3})");
  EXPECT_EQ(options.frontend.default_chat_template_kwargs, R"({"think":false})");
}

TEST_F(ConfigFile, YieldsToTheCommandLineAndWinsOverVariables) {
  const Options options =
      parse(with("model: other\nport: 1\nmax-model-len: 9\napi-key: file\nhf-overrides.a: 1\n",
                 {"--port", "2", "--max-model-len", "None", "--hf-overrides.b", "2"}),
            {{"VLLM_API_KEY", "variable"}});
  EXPECT_EQ(options.source.model, "model");
  EXPECT_EQ(options.server.port, 2);
  EXPECT_EQ(options.engine.max_model_len, std::nullopt);
  EXPECT_THAT(options.server.api_keys, ElementsAre("file"));
  EXPECT_EQ(options.engine.hf_overrides, R"({"a":1,"b":2})");
}

TEST_F(ConfigFile, ReadsWhatEditorsSave) {
  using namespace std::string_view_literals;
  for (const std::string_view yaml :
       {"\xEF\xBB\xBFport: 7\r\nhost: h\r\n"sv, "port: 7\rhost: h\r"sv, "---\nport: 7\n...\n"sv,
        "\xFF\xFEp\0o\0r\0t\0:\0 \0007\0"sv, R"({"port": 7})"sv, "--port: 7"sv}) {
    EXPECT_EQ(parse(with(yaml)).server.port, 7) << yaml;
  }
  EXPECT_EQ(parse(with("# Nothing yet.\n")).server.port, 8000);
}

TEST_F(ConfigFile, NamesTheLineAtFault) {
  EXPECT_THAT(failure(with("port: 1\nprot: 2\n")),
              HasSubstr("options.yaml, line 2: unknown option --prot; did you mean --port?"));
  EXPECT_THAT(failure(with("\n\nport: [1, 2]\n")), HasSubstr("line 3: --port must be"));
  EXPECT_THAT(failure(with("port: true\n")), HasSubstr("--port needs a value"));
  EXPECT_THAT(failure(with("port: 1\n  host: h\n")), HasSubstr("line 2: invalid YAML"));
  EXPECT_THAT(failure(with("hf-overrides:\n\ta: 1\n")), HasSubstr("not tabs"));
  EXPECT_THAT(failure(with("port:\u00A01\nhost: h\n")), HasSubstr("no-break spaces"));
  EXPECT_THAT(failure(with("```yaml\nport: 1\n```\n")), HasSubstr("Markdown"));
  EXPECT_THAT(failure(with("- port\n")), HasSubstr("expected lines such as"));
  EXPECT_THAT(failure(with("config: other.yaml\n")), HasSubstr("only on the command line"));
  EXPECT_THAT(failure(with("hf-overrides: &a {b: *a}\n")), HasSubstr("too large"));
  EXPECT_THAT(failure(with("port: 1\napi-key:hunter2\n")),
              AllOf(HasSubstr("line 2"), Not(HasSubstr("hunter2"))));
  EXPECT_THAT(failure({"--config", "absent.yaml"}), HasSubstr("cannot open absent.yaml"));
}

}  // namespace
}  // namespace tokenmill::options
