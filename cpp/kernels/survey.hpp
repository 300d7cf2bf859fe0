// What each feature's values are like, beyond their moments.
#pragma once

#include <vector>

#include "kernels/samples.hpp"

namespace eigenwhite {

// The rows of a survey, each with one value a feature. Zeros are passed over. Two surveys merge by
// the maximum of the first four rows, and the sum of the others.
enum SurveyRow {
  kBits,          // the most significant bits that a value needs, or 64 for an integer type
  kLargest,       // |x|
  kSmallest,      // -|x|
  kLowestBit,     // minus the value of the lowest bit that is set in any x
  kSpreadLogs,    // the weighted sum of log2 of the usual spread, where that isn't zero
  kSpreadWeight,  // the sum of those weights
  kSurveyRows
};

// About `count` rows that have weight, spread over all n. Null weights are all 1.
std::vector<Index> spread_rows(Index n, const double* weights, Index count);

// Surveys a few rows. Their usual spread is their range less its two widest gaps, which leaves out
// wild values however often those repeat. Returns whether the other rows could show nothing more.
bool survey(const Samples& samples, const double* weights, double* result);

// Sets the first four rows from every sample that has weight.
void count_bits(const Samples& samples, const double* weights, double* result);

}  // namespace eigenwhite
