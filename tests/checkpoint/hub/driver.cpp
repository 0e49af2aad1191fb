// Lets the Python tests drive a ModelSource. Prints the model's folder.
// Usage: hub_driver MODEL REVISION DOWNLOAD_DIR TOKEN [config] [tokenizer] [weights] [adapter]

#include <iostream>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/hub/model_source.h"

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  tokenmill::ModelSource source(
      arguments.at(0),
      {.revision = arguments.at(1), .download_dir = arguments.at(2), .token = arguments.at(3)});
  std::filesystem::path folder;
  for (size_t i = 4; i < arguments.size(); ++i) {
    if (arguments[i] == "config") folder = source.fetch_config();
    if (arguments[i] == "tokenizer") folder = source.fetch_tokenizer();
    if (arguments[i] == "weights") folder = source.fetch_weights();
    if (arguments[i] == "adapter") folder = source.fetch_adapter();
  }
  tokenmill::log::flush();
  std::cout << folder.string();
} catch (const tokenmill::Error& error) {
  tokenmill::log::flush();
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
