#pragma once

#include <string>
#include <vector>

#include "models/decoder_shape.h"
#include "plan/shard.h"

namespace tokenmill {

// Throws Error if there are more stages than layers.
void check_stages(int layers, int stages);

// The layers of each pipeline stage. The first stage also runs the output head, and so takes fewer.
std::vector<Range> deal_layers(const DecoderShape& shape, int stages);

// Tells the tensors of a stage from those of the others, by name. What is in no layer belongs to
// the first stage.
class StageTensors {
 public:
  // Each name starts with `root`.
  StageTensors(const DecoderShape& shape, const Shard& shard, const std::string& root = "");

  void discard_other_layers(Checkpoint& checkpoint) const;
  void keep_only_own_layers(Checkpoint& checkpoint) const;

 private:
  std::vector<std::string> own_layers_;  // Prefixes, in every spelling.
  std::vector<std::string> other_layers_;
};

}  // namespace tokenmill
