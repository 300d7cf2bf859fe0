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
      if ((position_ += kCacheLine) >= length_) position_ = 0, strip_ += strip_step_, --strips_;
    }
  }

 private:
  const char* strip_ = nullptr;
  Index strips_ = 0, strip_step_ = 0, length_ = 0, position_ = 0, quota_ = 0;
};

struct LoadScratch {
  Buffer<char> gathered, prepared;
};

// Shared by the threads of a kernel, each of which brings its own scratch.
template <class T>
class Loader {
 public:
  // A `transposed` loader reads the operand's transpose. It takes no picks, preparation or period.
  explicit Loader(const Operand& operand, bool transposed = false);

  // tile(i, j) = operand(rows.first + i, features.first + j). Rows are `stride` apart, and each
  // is padded with zeros to a whole number of packets.
  void load(Range rows, Range features, T* tile, Index stride, LoadScratch& scratch) const;

  const Samples& samples() const { return samples_; }

 private:
  template <class Source>
  void convert_rows(const char* from, Index step, Range rows, Range features, T* tile,
                    Index stride) const;

  void load_prepared(Range rows, Range features, T* tile, Index stride, LoadScratch& scratch) const;

  const Samples samples_;
  const bool transposed_;
  const std::optional<Preparation> preparation_;
  std::unique_ptr<Loader> unprepared_;
  Index period_, pitch_;
  // (x - shift) * scale + offset, where offset carries the part of the shift that T can't hold.
  Buffer<T> terms_;
  const T *shift_ = nullptr, *offset_ = nullptr, *scale_ = nullptr;
  decltype(&Loader::convert_rows<T>) convert_rows_;
};

// A row length for tiles, in whole packets, that doesn't map every row to the same cache sets.
template <class T>
constexpr Index tile_stride(Index columns) {
  const Index stride = round_up(columns, kLanes<T>);
  return stride * sizeof(T) % 1024 == 0 ? stride + kCacheLine / sizeof(T) : stride;
}

}  // namespace eigenwhite
