#pragma once

#include <vector>

namespace tokenmill::bench {

// Figures as NumPy computes them. Those of no values are 0.
class Distribution {
 public:
  explicit Distribution(std::vector<double> values);

  double mean() const;
  double deviation() const;  // Of the population.
  double percentile(double percent) const;

 private:
  std::vector<double> sorted_;
};

}  // namespace tokenmill::bench
