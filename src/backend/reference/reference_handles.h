#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/error.h"

// The reference back end keeps everything as plain floats, whatever the format.
namespace tokenmill::reference {

// Reading memory that was never written shows up in the results.
inline constexpr float kUnwritten = std::numeric_limits<float>::quiet_NaN();

class Rows final : public Activations {
 public:
  Rows(int capacity, int width)
      : capacity_(capacity),
        width_(width),
        values_(static_cast<size_t>(capacity) * width, kUnwritten) {}

  int count() const { return count_; }
  int width() const { return width_; }
  size_t bytes() const { return values_.size() * sizeof(float); }

  void set_count(int count) {
    check(count <= capacity_, "the rows fit their buffer");
    count_ = count;
  }

  std::span<float> all() { return std::span(values_).first(static_cast<size_t>(count_) * width_); }
  std::span<float> operator[](int row) { return std::span(values_).subspan(start(row), width_); }
  std::span<const float> operator[](int row) const {
    return std::span(values_).subspan(start(row), width_);
  }

 private:
  size_t start(int row) const {
    check(row >= 0 && row < count_, "the row exists");
    return static_cast<size_t>(row) * width_;
  }

  int capacity_;
  int width_;
  int count_ = 0;
  std::vector<float> values_;
};

struct Weights final : Matrix {
  Weights(int row_count, int columns) : rows(row_count, columns) { rows.set_count(row_count); }

  Rows rows;
  std::vector<float> bias;
  bool gated = false;
};

struct Floats final : Vector {
  std::vector<float> values;
};

class Pages final : public KvCache {
 public:
  enum class Half { key, value };

  Pages(const CacheSpec& spec, int pages) : spec_(spec), pages_(pages) {}

  static size_t floats_per_page(const CacheSpec& spec) {
    const CacheShape& shape = spec.shape;
    return size_t{2} * shape.layers * spec.page_tokens * shape.kv_heads * shape.head_width;
  }

  const CacheSpec& spec() const { return spec_; }

  // One head's key or value, for the sequence whose page table is `table`.
  std::span<float> at(std::span<const PageId> table, int position, int layer, Half half, int head) {
    const size_t entry = position / spec_.page_tokens;
    check(entry < table.size(), "the page table covers the position");
    std::vector<float>& page = pages_.at(table[entry]);
    page.resize(floats_per_page(spec_), kUnwritten);
    size_t index = layer * 2 + static_cast<int>(half);
    index = index * spec_.page_tokens + position % spec_.page_tokens;
    index = index * spec_.shape.kv_heads + head;
    return std::span(page).subspan(index * spec_.shape.head_width, spec_.shape.head_width);
  }

  void release(PageId page) override { pages_.at(page) = std::vector<float>(); }

 private:
  CacheSpec spec_;
  std::vector<std::vector<float>> pages_;
};

}  // namespace tokenmill::reference
