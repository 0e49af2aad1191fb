#pragma once

#include <span>
#include <string>

#include "frontend/json_fields.h"

namespace tokenmill::openai {

// How a client wants its vectors: as lists of numbers, or as base64 of little-endian float32.
class VectorFormat {
 public:
  // Throws InvalidRequest.
  explicit VectorFormat(const Field& body);

  // Appends a JSON value. With a `row_width`, a list holds a list for each row.
  void append(std::string& json, std::span<const float> values, size_t row_width) const;

 private:
  bool is_base64_;
};

}  // namespace tokenmill::openai
