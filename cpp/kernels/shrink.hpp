#pragma once

#include "runtime/index.hpp"

namespace eigenwhite {

// Multiplies each coefficient c by a gain g, in place, and sets its row's weight to
// 1 / (1 + sum of g^2), which falls with the noise that the row keeps. With no pilot, g is 1 if
// |c| > level and otherwise 0. With a pilot's coefficient p, it is Wiener's p^2 / (p^2 + level^2).
template <class T>
void shrink(T* coefficients, const T* pilot, Index rows, Index columns, T level, T* weights);

}  // namespace eigenwhite
