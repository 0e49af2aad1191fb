#include "checkpoint/checkpoint.h"

#include <gmock/gmock.h>

#include <random>

#include "base/temporary_folder.h"
#include "checkpoint/error_of.h"
#include "checkpoint/safetensors_writer.h"

namespace tokenmill {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kIndex = "model.safetensors.index.json";

std::string file_with(const std::string& name, float value) {
  return safetensors_file({{name, f32_tensor({1}, {value})}});
}

std::string sample_file() {
  return safetensors_file({{"bf16", {"BF16", {2}, std::string("\x80\x3F\x00\xC0", 4)}},
                           {"f16", {"F16", {2}, std::string("\x00\x3C\x00\xC0", 4)}},
                           {"f32", f32_tensor({2, 3}, {1, 2, 3, 4, 5, 6})},
                           {"packed", {"I32", {1}, "abcd"}}});
}

class CheckpointTest : public testing::Test {
 protected:
  Checkpoint open() const { return Checkpoint(folder.path()); }
  std::string open_error() const {
    return error_of([&] { open(); });
  }
  std::string error_for(const std::string& contents) const {
    folder.write("model.safetensors", contents);
    return open_error();
  }

  TemporaryFolder folder;
};

TEST_F(CheckpointTest, ReadsEachFloatType) {
  folder.write("model.safetensors", sample_file());
  Checkpoint checkpoint = open();
  EXPECT_THAT(checkpoint.take_vector("bf16", 2), ElementsAre(1, -2));
  EXPECT_THAT(checkpoint.take_vector("f16", 2), ElementsAre(1, -2));
  const FloatMatrix matrix = checkpoint.take_matrix("f32", 2, 3);
  checkpoint.drop_resident_pages();
  std::vector<float> row(3);
  decode_floats(matrix.type, matrix.row(1), row);
  EXPECT_THAT(row, ElementsAre(4, 5, 6));
}

TEST_F(CheckpointTest, NamesTheTensorAtFault) {
  folder.write("model.safetensors", sample_file());
  EXPECT_THAT(error_of([&] { open().take_vector("absent", 2); }), HasSubstr("absent is missing"));
  EXPECT_THAT(error_of([&] { open().take_matrix("f32", 3, 2); }),
              HasSubstr("f32 has shape [2, 3], but config.json implies [3, 2]"));
  EXPECT_THAT(error_of([&] { open().take_vector("packed", 1); }),
              HasSubstr("packed is I32, which is not supported"));
  EXPECT_THAT(error_of([&] { open().check_all_taken(); }), HasSubstr("tensor bf16 and 3 more"));
}

TEST_F(CheckpointTest, RefusesAFileCutAnywhere) {
  const std::string whole = sample_file();
  for (size_t size = 0; size < whole.size(); ++size) {
    ASSERT_THAT(error_for(whole.substr(0, size)),
                HasSubstr("model.safetensors: the file is cut off"))
        << size;
  }
}

TEST_F(CheckpointTest, RecognizesOtherKindsOfFile) {
  EXPECT_THAT(error_for("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
              HasSubstr("Git LFS pointer"));
  const auto pointer = folder.write("other.bin", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(error_of([&] { Checkpoint{pointer}; }), HasSubstr("Git LFS pointer"));
  EXPECT_THAT(error_for("<!DOCTYPE html><title>Sign in</title>"), HasSubstr("not a safetensors"));
  EXPECT_THAT(error_for(std::string(64, '\0')), HasSubstr("not a safetensors"));
}

TEST_F(CheckpointTest, RefusesBadHeaders) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"t":)", "invalid JSON"},
      {"[]", "not a JSON object"},
      {R"({"t":7})", "t has no dtype"},
      {R"({"t":{"dtype":"F32","data_offsets":[0,8]}})", "t has no valid shape"},
      {R"({"t":{"dtype":"F32","shape":[-2],"data_offsets":[0,8]}})", "t has no valid shape"},
      {R"({"t":{"dtype":"F32","shape":[2],"data_offsets":[8]}})", "no valid data_offsets"},
      {R"({"t":{"dtype":"F32","shape":[2],"data_offsets":[8,0]}})", "no valid data_offsets"},
      {R"({"t":{"dtype":"F32","shape":[2],"data_offsets":[0,18446744073709551615]}})",
       "no valid data_offsets"},
      {R"({"t":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})", "does not fit F32"},
      // Four bytes times this shape wraps around to 8.
      {R"({"t":{"dtype":"F32","shape":[4611686018427387906],"data_offsets":[0,8]}})",
       "does not fit F32"},
      {R"({"t":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}})", "follows a gap"},
      {R"({"t":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})", "4 bytes follow"},
      {R"({"t":{"dtype":"F32","shape":[2],"data_offsets":[0,8]},
           "u":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}})",
       "u overlaps"},
  };
  for (const auto& [header, message] : cases) {
    EXPECT_THAT(error_for(safetensors_file(header, "12345678")), HasSubstr(message)) << header;
  }
}

TEST(Safetensors, DamageGivesAnErrorOrTensorsWithinTheFile) {
  std::mt19937 random(1);
  const std::string_view replacements = "0123456789-.e,:[]{}\"F";
  int accepted = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string file = sample_file();
    file[random() % file.size()] = replacements[random() % replacements.size()];
    const auto bytes = std::as_bytes(std::span(file));
    error_of([&] {
      for (const StoredTensor& tensor : parse_safetensors(bytes)) {
        ASSERT_GE(tensor.data.data(), bytes.data());
        ASSERT_LE(tensor.data.data() + tensor.data.size(), bytes.data() + bytes.size());
      }
      ++accepted;
    });
  }
  EXPECT_THAT(accepted, AllOf(testing::Gt(100), testing::Lt(1500)));
}

TEST_F(CheckpointTest, FollowsTheIndexThroughLinksAndIgnoresOtherFiles) {
  const TemporaryFolder blobs;
  std::filesystem::create_symlink(blobs.write("hash", file_with("a", 1)),
                                  folder.path() / "one.safetensors");
  folder.write("two.safetensors", file_with("b", 2));
  folder.write("consolidated.safetensors", file_with("a", 9));
  folder.write(kIndex, R"({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})");
  Checkpoint checkpoint = open();
  EXPECT_THAT(checkpoint.take_vector("a", 1), ElementsAre(1));
  EXPECT_THAT(checkpoint.take_vector("b", 1), ElementsAre(2));
  EXPECT_NO_THROW(checkpoint.check_all_taken());
}

TEST_F(CheckpointTest, ReadsShardsThatHaveNoIndex) {
  folder.write("one.safetensors", file_with("a", 1));
  folder.write("two.safetensors", file_with("b", 2));
  folder.write("._two.safetensors", "Finder's notes");
  EXPECT_THAT(open().take_vector("b", 1), ElementsAre(2));
  folder.write("three.safetensors", file_with("a", 3));
  EXPECT_THAT(open_error(), HasSubstr("a is in more than one"));
}

TEST_F(CheckpointTest, RefusesABadIndex) {
  const TemporaryFolder elsewhere;
  const std::filesystem::path outside = elsewhere.write("a.safetensors", file_with("a", 1));
  folder.write("one.safetensors", file_with("b", 1));
  const auto error_for_shard = [&](const std::string& shard) {
    folder.write(kIndex, fmt::format(R"({{"weight_map": {{"a": "{}"}}}})", shard));
    return open_error();
  };
  EXPECT_THAT(error_for_shard(outside), HasSubstr("not a file within"));
  EXPECT_THAT(error_for_shard(outside.lexically_relative(folder.path())),
              HasSubstr("not a file within"));
  EXPECT_THAT(error_for_shard("two.safetensors"), HasSubstr("two.safetensors: No such file"));
  EXPECT_THAT(error_for_shard("one.safetensors"), HasSubstr("a in one.safetensors, which lacks"));
  EXPECT_THAT(error_for_shard("./one.safetensors"), HasSubstr("a in one.safetensors, which lacks"));
  folder.write(kIndex, "{}");
  EXPECT_THAT(open_error(), HasSubstr("has no weight_map"));
}

TEST_F(CheckpointTest, SaysWhatItFoundInsteadOfSafetensors) {
  EXPECT_THAT(open_error(), HasSubstr("model.safetensors is missing"));
  folder.write("consolidated.00.pth", "");
  EXPECT_THAT(open_error(), HasSubstr("consolidated.00.pth: such .pth weights are not supported"));
  folder.write("model-q4.gguf", "");
  EXPECT_THAT(open_error(), HasSubstr("model-q4.gguf, name that file"));
}

}  // namespace
}  // namespace tokenmill
