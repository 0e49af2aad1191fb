#include "checkpoint/gguf/parts.h"

#include <algorithm>
#include <vector>

#include "checkpoint/gguf/file_names.h"

namespace tokenmill::gguf {
namespace {

// A file that was merged from parts says 0.
int count_parts(const Header& header) {
  return std::max(header.settings().find<int>("split.count").value_or(1), 1);
}

void check_place(const Header& header, int index, int count) {
  const int stated = header.settings().find<int>("split.no").value_or(0);
  if (stated == index && count_parts(header) == count) return;
  throw Error("{} is part {} of {}, but part {} of {} is needed", header.file_name(),
              int64_t{stated} + 1, count_parts(header), index + 1, count);
}

}  // namespace

Parts::Parts(const std::filesystem::path& first) {
  add_tensors(files_.emplace_back(first));
  const int count = count_parts(header());
  if (count == 1) return;
  check_place(header(), 0, count);
  const std::vector<std::string> names = part_names(first.string());
  if (std::ssize(names) != count) {
    throw Error("{} is the first of {} parts, so its name must end in -00001-of-{:05}.gguf",
                first.string(), count, count);
  }
  for (int index = 1; index < count; ++index) {
    if (!std::filesystem::exists(names[index])) {
      throw Error("{} is missing: the model is split into {} files", names[index], count);
    }
    add_tensors(files_.emplace_back(names[index]));
    check_place(files_.back().header(), index, count);
  }
  const auto total = header().settings().find<int>("split.tensors.count");
  if (total && *total != std::ssize(tensors_)) {
    throw Error("{}: the parts hold {} tensors instead of {}, so they do not belong together",
                first.string(), tensors_.size(), *total);
  }
}

const Entry& Parts::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) throw Error("{}: tensor {} is missing", header().file_name(), name);
  return found->second;
}

void Parts::add_tensors(const File& file) {
  for (const Tensor& tensor : file.header().tensors()) {
    if (tensors_.emplace(tensor.name, Entry{file, tensor}).second) continue;
    reject(file.header(), tensor, "is in an earlier part too");
  }
}

}  // namespace tokenmill::gguf
