#include <gmock/gmock.h>

#include <random>

#include "base/error.h"
#include "checkpoint/gguf/file.h"
#include "checkpoint/gguf/file_names.h"
#include "models/fixture.h"
#include "text/tokenizer.h"

namespace tokenmill {
namespace {

// The weights are the same on both sides, so this is the cost of rounding inputs to int8.
constexpr float kRoundedInputsTolerance = 0.5;

// From tests/fixtures/make_gguf.py.
LogitsCase gguf_case(const std::string& name) {
  LogitsCase found = plain_case("../gguf/" + name);
  found.folder /= gguf::choose_model(gguf::files_under(found.folder), "", name).value();
  return found;
}

float error_of(const LogitsCase& expected, const std::string& backend_name) {
  const std::unique_ptr<Backend> backend = make_backend(backend_name);
  const LoadedModel loaded = load_model(expected.config(), *backend, {.limits = kTestLimits});
  return largest_difference(run(*loaded.model, *backend, expected), expected.logits);
}

class Gguf : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Backends, Gguf, testing::ValuesIn(backend_names()),
                         [](const auto& test) { return test.param; });

TEST_P(Gguf, FloatFilesGiveTheLogitsOfTheCheckpointsTheyCameFrom) {
  for (const char* name : {"llama3", "llama-biased", "mistral", "mixtral", "qwen2", "qwen2moe",
                           "qwen3", "gemma2", "gemma3"}) {
    EXPECT_LT(error_of(gguf_case(name), GetParam()), kFloat32Tolerance) << name;
  }
}

TEST_P(Gguf, QuantizedFilesGiveTheLogitsOfTheirWeightsInFloats) {
  for (const char* name : {"every-type", "split", "qwen3moe"}) {
    EXPECT_LT(error_of(gguf_case(name), GetParam()), kRoundedInputsTolerance) << name;
  }
}

TEST(GgufTolerance, IsExceededWithoutEachSettingThatTheFileHolds) {
  for (const auto& [name, changes] : {std::pair{"llama3", R"({"rope_scaling": null})"},
                                      {"qwen2", R"({"rope_scaling": null})"},
                                      {"gemma2", R"({"attn_logit_softcapping": 50})"},
                                      {"gemma3", R"({"rope_local_base_freq": 10000})"},
                                      {"qwen3moe", R"({"norm_topk_prob": false})"},
                                      {"every-type", R"({"rope_theta": 20000})"}}) {
    LogitsCase changed = gguf_case(name);
    changed.changes = changes;
    EXPECT_GT(error_of(changed, backend_names().back()), kRoundedInputsTolerance) << name;
  }
}

// Changes a byte or a word of the header, or cuts the file. Most of a header is its vocabulary, so
// half of the changes go to the entries before that and the table of tensors after it.
std::string damaged(std::string bytes, size_t header_size, std::mt19937& random) {
  constexpr size_t kEdge = 1200;
  const size_t edge = random() % kEdge;
  const size_t places[] = {edge, header_size - 1 - edge, random() % header_size,
                           random() % header_size};
  const size_t place = places[random() % 4];
  switch (random() % 8) {
    case 0:
      return bytes.substr(0, random() % 2 == 0 ? place : random() % bytes.size());
    case 1:
      return bytes.replace(place, 8, 8, '\xFF');
    case 2:
      return bytes.replace(place, 4, 4, '\0');
    default:
      bytes[place] ^= static_cast<char>(1 << random() % 8);
      return bytes;
  }
}

TEST(GgufDamage, EitherLoadsOrIsRefusedWithTheFileNamed) {
  constexpr int kTrials = 150;
  const TemporaryFolder folder;
  std::mt19937 random(1);
  for (const char* name : {"llama3", "qwen3moe", "gemma2"}) {
    const gguf::File original(gguf_case(name).folder);
    const std::string bytes(reinterpret_cast<const char*>(original.bytes().data()),
                            original.bytes().size());
    int refused = 0;
    for (int trial = 0; trial < kTrials; ++trial) {
      const auto path =
          folder.write("damaged.gguf", damaged(bytes, original.header().data_start(), random));
      try {
        const std::unique_ptr<Backend> backend = make_backend(backend_names().back());
        load_model(read_model_config(path), *backend, {.limits = {.rows = 1, .positions = 1}});
        Tokenizer(path).encode("The mill", true);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr(path.string())) << name << " " << trial;
        ++refused;
      }
    }
    EXPECT_GT(refused, kTrials / 4) << name;
    EXPECT_LT(refused, kTrials) << name;
  }
}

}  // namespace
}  // namespace tokenmill
