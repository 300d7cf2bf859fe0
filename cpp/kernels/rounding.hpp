// Rounds a tile of float32 samples to 16-bit integers, whose products are cheaper and exact.
#pragma once

#include <limits>

#include "kernels/microkernel.hpp"

namespace eigenwhite {

// One packet of a tile's columns. Each is multiplied by its `scale`, and rounded.
struct RoundedColumns {
  Packet<float> scale;
  Packet<float> noise;  // the sum of the squared errors, before the scale is undone
};

// Murmur3's finaliser, made odd.
constexpr std::uint32_t scrambled(std::uint32_t bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6bu;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
  return (bits ^ bits >> 16) | 1u;
}

// Their product, as an int32 times kChanceUnit, is a value's own random number in (-1/2, 1/2).
constexpr std::uint32_t row_hash(Index row) { return scrambled(row + 1); }
constexpr std::uint32_t column_hash(Index column) { return scrambled(~column); }
constexpr float kChanceUnit = 0x1.ffp-33f;

// Writes `rows` rows, a multiple of 4, to `lanes` as a panel holds them.
//
// A column's length stays under 2^15.5, so no sum of products can overflow. Each value rounds up or
// down at random, by the hashes of its row and its column, with the odds that leave no bias. So the
// errors are independent even where the values repeat, and average out over the samples.
template <class Arithmetic>
RoundedColumns round_columns(const float* stage, Index stride, Index rows,
                             const std::uint32_t* row_hashes, Index column, std::int32_t* lanes) {
  using P = Packet<float>;
  using Bits = Vector<std::uint32_t, kLanes<float>>;
  P squares[4] = {}, largest[4] = {}, noise[4] = {};
  for (Index i = 0; i < rows; i += 4) {
    unrolled<4>([&](auto k) {
      const P value = ploadu<P>(stage + (i + k) * stride);
      squares[k] = pmadd(value, value, squares[k]);
      largest[k] = pmax(largest[k], Eigen::internal::pabs(value));
    });
  }
  // The constant stands for any squares that underflowed.
  const P length = Eigen::internal::psqrt<P>((squares[0] + squares[1]) + (squares[2] + squares[3]) +
                                             1024 * std::numeric_limits<float>::min());
  const P peak = pmax(pmax(largest[0], largest[1]), pmax(largest[2], largest[3]));
  const P scale = 1 / pmax<P>(length * (1 / 46300.f), peak * (1 / 32760.f));

  Bits hashes;
  for (Index j = 0; j < kLanes<float>; ++j) hashes[j] = column_hash(column + j);
  for (Index i = 0; i < rows; i += 4) {
    P whole[4];
    unrolled<4>([&](auto k) {
      const P value = ploadu<P>(stage + (i + k) * stride) * scale;
      const P chance = convert<float>(typename Arithmetic::Register(hashes * row_hashes[i + k]));
      whole[k] = Eigen::internal::print(pmadd(chance, pset1<P>(kChanceUnit), value));
      noise[k] = pmadd<P>(whole[k] - value, whole[k] - value, noise[k]);
    });
    unrolled<2>([&](auto k) {
      write(lanes + (i / 2 + k) * kPanel<Arithmetic>, Arithmetic::merge(whole + 2 * k));
    });
  }
  return {scale, (noise[0] + noise[1]) + (noise[2] + noise[3])};
}

}  // namespace eigenwhite
