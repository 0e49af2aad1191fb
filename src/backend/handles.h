#pragma once

#include <cstddef>

#include "plan/ids.h"

// Memory that a back end owns and lays out. A handle must not outlive the back end that made it.
namespace tokenmill {

class Handle {
 public:
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  virtual ~Handle() = default;
};

// The weights and bias of a linear map, or an embedding table.
class Matrix : public Handle {};

// Low-rank updates to some of a model's matrices.
class Adapter : public Handle {};

// A short list of floats: a norm's gains or bias, or rotary frequencies.
class Vector : public Handle {};

// Rows of float activations. An operation reads the rows that were last written to its input, and
// writes as many.
class Activations : public Handle {};

// Pages of keys and values. A page takes memory from its first use.
class KvCache : public Handle {
 public:
  // Gives a free page's memory back. The page may be used again later.
  virtual void release(PageId page) = 0;
};

}  // namespace tokenmill
