#pragma once

#include <algorithm>
#include <list>
#include <span>
#include <vector>

#include "plan/image_input.h"

namespace tokenmill {

// The features of the tiles that were used last. The prefix cache spares the tower an image that
// follows the same text; this spares it one that follows other text, or is cut by a step's end.
class FeatureCache {
 public:
  // The newest tile is kept even if it alone is larger than this.
  explicit FeatureCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Calls encode() unless the tile is here. The result lasts until the next call.
  template <class Encode>
  std::span<const float> find_or_encode(const ImageInput& image, int tile, const Encode& encode) {
    const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.tile == tile && entry.digest == image.digest;
    });
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
    } else {
      entries_.push_front({image.digest, tile, encode()});
      bytes_ += entries_.front().bytes();
      for (; bytes_ > max_bytes_ && entries_.size() > 1; entries_.pop_back()) {
        bytes_ -= entries_.back().bytes();
      }
    }
    return entries_.front().features;
  }

 private:
  struct Entry {
    decltype(ImageInput::digest) digest;
    int tile;
    std::vector<float> features;

    size_t bytes() const { return features.size() * sizeof(float); }
  };

  size_t max_bytes_;
  size_t bytes_ = 0;
  std::list<Entry> entries_;  // Newest first.
};

}  // namespace tokenmill
