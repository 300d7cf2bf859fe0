#pragma once

#include "runtime/index.hpp"

namespace eigenwhite {

// Row i holds values[k] in column columns[k], for k in [starts[i], starts[i + 1]).
template <class Value, class Position>
struct SparseRows {
  const Value* values;
  const Position *columns, *starts;
  Index rows, width, size;
};

// The dense operand's rows are a multiple of this long.
constexpr Index kSparseStep = 8;

// out = left * right, where right is left.width x count. Both are contiguous. Returns false if a
// position is out of range.
template <class Value, class Position>
bool sparse_product(const SparseRows<Value, Position>& left, const double* right, Index count,
                    double* out);

}  // namespace eigenwhite
