#pragma once

#include "kernels/samples.hpp"

namespace eigenwhite {

// out = sum of w_i y_i (y_i' V): the scatter matrix times the D x K matrix V, in one pass over the
// samples and without forming it. Multiplies in T. Null weights are all 1. out is D x K.
template <class T>
void scatter_times(const Operand& samples, const double* weights, const Operand& directions,
                   double* out);

}  // namespace eigenwhite
