// Views that present any strided array as a matrix with one sample a row.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>

#include "runtime/index.hpp"

namespace eigenwhite {

enum class Dtype { boolean, u8, i8, u16, i16, u32, i32, u64, i64, f16, f32, f64 };

// Several array axes counted as one index, the last fastest. Strides are in bytes.
class Axes {
 public:
  // Axes of length 1 vanish, and 2^63 values have room for no more longer ones than this.
  static constexpr int kMaxAxes = 63;

  Axes() { extent_[0] = 1, stride_[0] = 0; }
  Axes(Index extent, Index stride) : Axes() { append(extent, stride); }

  // Only the axes in use are copied: all of them would be much of a short call's time.
  Axes(const Axes& other) { *this = other; }
  Axes& operator=(const Axes& other) {
    last_ = other.last_, size_ = other.size_;
    extent_[0] = other.extent_[0], stride_[0] = other.stride_[0];
    for (int axis = 1; axis <= last_; ++axis)
      extent_[axis] = other.extent_[axis], stride_[axis] = other.stride_[axis];
    return *this;
  }

  // Adds a faster axis, merged with the last one where the two step evenly.
  void append(Index extent, Index stride) {
    size_ *= extent;
    if (extent <= 1 || size_ == 0) return;
    if (extent_[last_] == 1 || stride_[last_] == extent * stride) {
      extent_[last_] *= extent;
    } else {
      extent_[++last_] = extent;
    }
    stride_[last_] = stride;
  }

  Index size() const { return size_; }
  Index step() const { return stride_[last_]; }
  bool even() const { return last_ == 0; }
  bool dense(Index item) const { return size_ <= 1 || step() == item; }

  Index offset(Index index) const {
    Index bytes = 0;
    for (int axis = last_; axis > 0; --axis) {
      bytes += index % extent_[axis] * stride_[axis];
      index /= extent_[axis];
    }
    return bytes + index * stride_[0];
  }

  // The leading part of `range` whose offsets advance by step().
  Range run(Range range) const {
    if (even()) return range;
    return {range.first, std::min(range.size, extent_[last_] - range.first % extent_[last_])};
  }

  // Calls visit(run) for each evenly stepping part of `range`, in order.
  template <class Visit>
  void for_each_run(Range range, Visit visit) const {
    while (range.size > 0) {
      const Range part = run(range);
      visit(part);
      range = {part.end(), range.size - part.size};
    }
  }

 private:
  int last_ = 0;
  Index size_ = 1;
  Index extent_[kMaxAxes], stride_[kMaxAxes];
};

// One feature's contiguous values, in an array of its own.
struct Column {
  const char* data;
  Dtype dtype;
  Index item;
};

// Value (i, j) is at data + rows.offset(i) + features.offset(j). A table row, an image patch and
// one row of an image differ only in these axes.
struct Samples {
  char* data;
  const char* end;  // one past the highest byte of the array
  Dtype dtype;
  Index item;  // bytes a value
  Axes rows, features;
  // If not null, the matrix is just these `picked` rows, in this order.
  const std::int64_t* picks = nullptr;
  Index picked = 0;
  // If not null, the values are in these and not at `data`. Only the loader can read them.
  std::shared_ptr<const Column[]> columns{};

  char* at(Index row, Index feature) const {
    return data + rows.offset(picks ? picks[row] : row) + features.offset(feature);
  }

  // The same values with rows and features exchanged. There must be no picks.
  Samples transposed() const { return {data, end, dtype, item, features, rows}; }

  // Whether neighbouring rows lie closer in memory than neighbouring features.
  bool column_major() const {
    return columns || (!picks && rows.step() == item && !features.dense(item));
  }
};

// A row-major matrix of float64, whose rows are `stride` values apart.
inline Samples matrix_at(const double* values, Index rows, Index columns, Index stride) {
  constexpr Index item = sizeof(double);
  char* const data = reinterpret_cast<char*>(const_cast<double*>(values));
  const Index span = rows > 0 ? (rows - 1) * stride + columns : 0;
  return {data, data + span * item, Dtype::f64, item, {rows, stride * item}, {columns, item}};
}

// What is done to each sample by itself: y = (x - shift) * scale, with null for none; then y's
// own mean is subtracted if `center`; then it is divided by sqrt(its variance + eps), if given.
struct Preparation {
  const double* shift;
  const double* scale;
  bool center;
  std::optional<double> eps;
};

// Samples as a kernel reads them: (x - shift - shift_low) * scale, with null for none.
// Each has one value a feature. The shifts have `period` rows, used in rotation: the rows of an
// image each have their own mean.
struct Operand {
  Samples samples;
  const double* shift = nullptr;
  const double* shift_low = nullptr;
  const double* scale = nullptr;
  Index period = 1;
  std::optional<Preparation> preparation{};  // comes before the shifts

  Index rows() const { return samples.picks ? samples.picked : samples.rows.size(); }
  Index features() const { return samples.features.size(); }
};

}  // namespace eigenwhite
