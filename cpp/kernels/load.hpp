// The one loader: any dtype and layout to a centred tile of float or double in cache.
#pragma once

#include "kernels/samples.hpp"
#include "kernels/simd.hpp"
#include "runtime/buffer.hpp"

namespace eigenwhite {

// Asks memory for a block of samples a few lines at a time, while the block before it is
// being multiplied.
class Lookahead {
 public:
  Lookahead() = default;
  // Covers samples[rows, features] in `steps` calls of step(). Scattered layouts are left alone.
  Lookahead(const Samples& samples, Range rows, Range features, Index steps);

  void step() {
    for (Index line = 0; line < quota_ && strips_ > 0; ++line) {
      __builtin_prefetch(strip_ + position_, 0, 2);
      if ((position_ += kCacheLine) < length_) continue;
      position_ = 0, strip_ += strip_step_;
      if (--strips_ > 0 && column_) enter(column_ + 1);
    }
  }

 private:
  void enter(const Column* column) {
    column_ = column;
    strip_ = column->data + rows_.first * column->item, length_ = rows_.size * column->item;
  }

  const char* strip_ = nullptr;
  const Column* column_ = nullptr;
  Range rows_{};
  Index strips_ = 0, strip_step_ = 0, length_ = 0, position_ = 0, quota_ = 0;
};

struct LoadScratch {
  Buffer<char> gathered, prepared, unflipped;
};

// Shared by the threads of a kernel, each of which brings its own scratch.
template <class T>
class Loader {
 public:
  // `alike` may lend its shifts and scales, if it outlives this and they are the same, in one row.
  explicit Loader(const Operand& operand, const Loader* alike = nullptr);

  // tile(i, j) = operand(rows.first + i, features.first + j). Rows are `stride` apart, and each
  // is padded with zeros to a whole number of packets.
  void load(Range rows, Range features, T* tile, Index stride, LoadScratch& scratch) const {
    by_column_ ? load_flipped(features, rows, tile, stride, scratch)
               : load_lines(rows, features, tile, stride, scratch);
  }

  // The same values at tile(j, i).
  void load_transposed(Range rows, Range features, T* tile, Index stride,
                       LoadScratch& scratch) const {
    by_column_ ? load_lines(features, rows, tile, stride, scratch)
               : load_flipped(rows, features, tile, stride, scratch);
  }

  const Samples& samples() const { return samples_; }

 private:
  // A line is a sample, or a feature if the array is stored by column. `span` is a part of each.
  void load_lines(Range lines, Range span, T* tile, Index stride, LoadScratch& scratch) const;
  void load_flipped(Range lines, Range span, T* tile, Index stride, LoadScratch& scratch) const;
  void load_prepared(Range rows, Range features, T* tile, Index stride, LoadScratch& scratch) const;
  void load_columns(Range features, Range rows, T* tile, Index stride, LoadScratch& scratch) const;
  template <class Source>
  void convert(const char* from, Index step, Range lines, Range span, T* tile, Index stride) const;
  using Converter = decltype(&Loader::convert<T>);
  static Converter converter_for(Dtype dtype);
  void set_terms(const Operand& operand);

  const Samples samples_;
  const bool by_column_;
  const Samples lines_;
  const std::optional<Preparation> preparation_;
  std::unique_ptr<Loader> unprepared_;
  const Index period_;
  // (x - shift) * scale + offset, where offset carries the part of the shift that T can't hold.
  // Shifts with a period are laid out as the lines are, `pitch_` apart.
  Index pitch_ = 0;
  Buffer<T> terms_;
  const T *shift_ = nullptr, *offset_ = nullptr, *scale_ = nullptr;
  const Converter convert_ = converter_for(samples_.dtype);
};

// A row length for tiles, in whole packets, that doesn't map every row to the same cache sets.
template <class T>
constexpr Index tile_stride(Index columns) {
  const Index stride = round_up(columns, kLanes<T>);
  return stride * sizeof(T) % 1024 == 0 ? stride + kCacheLine / sizeof(T) : stride;
}

}  // namespace eigenwhite
