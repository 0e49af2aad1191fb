#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/reference/reference_handles.h"

// What the reference back end does to one row.
namespace tokenmill::reference {

struct Weights final : Matrix {
  explicit Weights(const MatrixSource& source);

  int outputs() const { return rows.count() / (gated ? 2 : 1); }

  Rows rows;
  std::vector<std::shared_ptr<const InputRule>> rules;  // For each row.
  std::vector<float> bias;
  WeightFormat update_format;
  bool gated;
  Activation activation;
};

inline const Weights& weights_of(const Matrix& handle) {
  return dynamic_cast<const Weights&>(handle);
}

class Updates final : public Adapter {
 public:
  explicit Updates(std::span<const LowRankUpdate> updates);

  // Adds what the adapter does to the matrix's stacked outputs.
  void add_to(const Matrix& matrix, std::span<const float> input, std::span<double> sums) const;

 private:
  struct Update {
    const Matrix* matrix;
    int first_output;
    std::unique_ptr<Rows> down;
    std::unique_ptr<Rows> up;  // Scaled.
  };

  std::vector<Update> updates_;
};

// `updates` may be null. `sums` is scratch for the stacked outputs.
void multiply(const Weights& weights, const Updates* updates, std::span<const float> input,
              std::span<double> sums, const Write& write, std::span<float> out);

void write_row(std::span<const float> values, const Write& write, std::span<float> out);

}  // namespace tokenmill::reference
