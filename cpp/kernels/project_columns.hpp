// A projection as its transpose, out' = right' * left', with each packet running along the samples.
// It suits thin results, and arrays that are stored by column. It gives the same bits as working by
// rows.
#pragma once

#include "kernels/load.hpp"
#include "kernels/project.hpp"

namespace eigenwhite {

// One for both ways, so that a thread keeps only one.
template <class T>
struct ProjectScratch {
  LoadScratch raw;
  Buffer<T> stage, weights, result;
  Buffer<float> narrowed;
};

// The bias's rows in rotation, for at least this many. In a table of them that is longer than
// their period, a block can start at any.
inline Operand repeated_bias(const Projection& job, Index rows) {
  constexpr Index item = sizeof(double);
  const Index width = job.right.features();
  char* const data = reinterpret_cast<char*>(const_cast<double*>(job.bias));
  Axes cycles(ceil_div(rows, job.bias_rows), 0);
  cycles.append(job.bias_rows, width * item);
  return {{data, data + job.bias_rows * width * item, Dtype::f64, item, cycles, {width, item}}};
}

// Whether this way is open to the job, and likely to be quicker.
template <class T>
bool suits_columns(const Projection& job, const Samples& out);

template <class T>
bool project_columns(const Projection& job, const Samples& out);

}  // namespace eigenwhite
