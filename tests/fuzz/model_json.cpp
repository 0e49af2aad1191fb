// An input is a model.json of Triton's and, after a line of three dashes, its multi_lora.json.

#include <filesystem>
#include <string_view>

#include "base/error.h"
#include "base/temporary_folder.h"
#include "fuzz/entry_points.h"
#include "server/triton/engine_arguments.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tokenmill;
  constexpr std::string_view kDivider = "\n---\n";
  static const TemporaryFolder folder;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const size_t divider = input.find(kDivider);
  folder.write("model.json", input.substr(0, divider));
  if (divider == input.npos) {
    std::filesystem::remove(folder.path() / "multi_lora.json");
  } else {
    folder.write("multi_lora.json", input.substr(divider + kDivider.size()));
  }
  try {
    triton::read_engine_arguments(folder.path(), options::Settings());
  } catch (const Error& error) {
    check(std::string_view(error.what()).find(folder.path().native()) != input.npos,
          "a fault is reported with its file");
  }
  return 0;
}
