#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "base/files.h"
#include "checkpoint/error_of.h"
#include "checkpoint/pickle/torch_file.h"

namespace tokenmill {
namespace {

using testing::HasSubstr;

std::vector<std::byte> fixture(const std::string& name) {
  const MappedFile file("tests/fixtures/torch/" + name);
  return {file.bytes().begin(), file.bytes().end()};
}

std::string refusal_of(const std::string& name) {
  return error_of([&] { parse_torch_file(fixture(name)); });
}

class TorchForm : public testing::TestWithParam<const char*> {
 protected:
  const std::vector<std::byte> bytes = fixture(std::string(GetParam()) + ".bin");
};

TEST_P(TorchForm, HoldsWhatSafetensorsHolds) {
  const std::vector<std::byte> expected_bytes = fixture("expected.safetensors");
  const std::vector<StoredTensor> expected = parse_safetensors(expected_bytes);
  const TorchFile file = parse_torch_file(bytes);

  ASSERT_EQ(file.tensors.size(), expected.size());
  for (const StoredTensor& wanted : expected) {
    SCOPED_TRACE(wanted.name);
    const auto found = std::ranges::find(file.tensors, wanted.name, &StoredTensor::name);
    ASSERT_NE(found, file.tensors.end());
    EXPECT_EQ(found->dtype, wanted.dtype);
    EXPECT_EQ(found->type, wanted.type);
    EXPECT_EQ(found->shape, wanted.shape);
    EXPECT_TRUE(std::ranges::equal(found->data, wanted.data));
  }
  EXPECT_EQ(file.copies.size(), 2) << "only the permuted and the expanded tensor are copied";
}

TEST_P(TorchForm, IsRefusedWhereverItIsCut) {
  for (size_t size = 32; size < bytes.size(); size += 37) {
    EXPECT_THAT(error_of([&] { parse_torch_file(std::span(bytes).first(size)); }),
                HasSubstr("cut off"));
  }
}

TEST_P(TorchForm, GivesAnErrorOrWholeTensorsWhenDamaged) {
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<std::byte> damaged = bytes;
    damaged[random() % damaged.size()] = static_cast<std::byte>(random());
    try {
      for (const StoredTensor& tensor : parse_torch_file(damaged).tensors) {
        if (!tensor.type) continue;
        size_t size = size_of(*tensor.type);
        for (const uint64_t extent : tensor.shape) size *= extent;
        EXPECT_EQ(tensor.data.size(), size);
      }
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(Forms, TorchForm,
                         testing::Values("archive", "zip64", "protocol4", "older"));

TEST(TorchFile, NamesACallAndDoesNotMakeIt) {
  EXPECT_THAT(refusal_of("code.bin"), HasSubstr("tensor weight: it is a call of posix.mkdir"));
  EXPECT_FALSE(std::filesystem::exists("made-by-a-pickle"));
}

TEST(TorchFile, RefusesWhatIsNoStateDict) {
  EXPECT_THAT(refusal_of("module.bin"), HasSubstr("Identity, not a dictionary of tensors"));
  EXPECT_THAT(refusal_of("huge.bin"), HasSubstr("far larger than the file"));
  EXPECT_THAT(refusal_of("expected.safetensors"), HasSubstr("not a file that torch.save wrote"));
}

}  // namespace
}  // namespace tokenmill
