// Lets the Python tests see what we read in a GGUF model. Prints its config, and writes each
// tensor's values to FOLDER/NAME as float32.
// Usage: gguf_driver FILE FOLDER

#include <fstream>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/checkpoint.h"

namespace tokenmill {
namespace {

std::vector<float> values_of(Checkpoint& checkpoint, const std::string& name) {
  const std::vector<uint64_t> shape = checkpoint.shape_of(name);
  if (shape.size() == 1) return checkpoint.take_vector(name, shape[0]);
  const MatrixPart matrix =
      checkpoint.take_weights(name.substr(0, name.rfind('.')), shape[0], shape[1]);
  std::vector<float> values(shape[0] * shape[1]);
  for (int row = 0; row < matrix.rows(); ++row) {
    matrix.decode(row, std::span(values).subspan(row * shape[1], shape[1]));
  }
  return values;
}

}  // namespace
}  // namespace tokenmill

int main(int argc, char** argv) try {
  const std::vector<std::filesystem::path> arguments(argv + 1, argv + argc);
  std::cout << tokenmill::dump_json(tokenmill::read_config_json(arguments.at(0)));
  tokenmill::Checkpoint checkpoint(arguments.at(0));
  for (const std::string& name : checkpoint.names()) {
    const std::vector<float> values = tokenmill::values_of(checkpoint, name);
    std::ofstream(arguments.at(1) / name, std::ios::binary)
        .write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  }
} catch (const tokenmill::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
