#pragma once

#include <vector>

#include "backend/sources.h"

namespace tokenmill::cpu {

// Where a section's results go.
struct SectionPlace {
  int first_row = 0;  // Among the whole matrix's stacked rows.
  int first_output = 0;
  bool meets_gates = false;  // They multiply the gates that earlier sections wrote there.
};

// Neighbouring rows of a matrix that are packed alike and take the same inputs.
struct Section {
  MatrixSource source;
  SectionPlace place;
};

// Nearly every matrix is one section. A gated one that is not is cut between gates and partners.
std::vector<Section> sections_of(const MatrixSource& source);

}  // namespace tokenmill::cpu
