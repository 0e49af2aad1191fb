#include "models/decoder_shape.h"

#include <algorithm>

namespace tokenmill {

const std::string& spelling_in(const Checkpoint& checkpoint, const std::string& before,
                               const Spellings& spellings, const std::string& after) {
  const auto found = std::ranges::find_if(spellings, [&](const std::string& spelling) {
    return checkpoint.contains_prefix(before + spelling + after);
  });
  return found == spellings.end() ? spellings.front() : *found;
}

}  // namespace tokenmill
