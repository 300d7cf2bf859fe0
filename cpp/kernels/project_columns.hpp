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

// Whether this way is open to the job, and likely to be quicker.
template <class T>
bool suits_columns(const Projection& job, const Samples& out);

template <class T>
bool project_columns(const Projection& job, const Samples& out);

}  // namespace eigenwhite
