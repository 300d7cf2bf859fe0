#include "kernels/survey.hpp"

#include <cmath>
#include <limits>

#include "kernels/load.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

constexpr Index kW = kLanes<double>;
using Doubles = Vector<double, kW>;
using Words = Vector<std::uint64_t, kW>;

constexpr Index kFewestRows = 8, kMostRows = 32, kStripColumns = 64, kTileRows = 64;
constexpr Index kChunkRows = 1 << 14;
constexpr int kMantissaBits = 52;
constexpr std::uint64_t kHiddenBit = std::uint64_t{1} << kMantissaBits;
constexpr double kNone = std::numeric_limits<double>::infinity();

EIGEN_ALWAYS_INLINE Doubles magnitude(Doubles x) { return Doubles(Words(x) << 1 >> 1); }
EIGEN_ALWAYS_INLINE Doubles lesser(Doubles a, Doubles b) { return a < b ? a : b; }
EIGEN_ALWAYS_INLINE void order(Doubles& low, Doubles& high) {
  const Doubles least = lesser(low, high);
  high = high > low ? high : low, low = least;
}
EIGEN_ALWAYS_INLINE Doubles unless_zero(Doubles x) { return x > 0 ? x : Doubles{} + kNone; }

// log2, to within a half. The exponent's bits become the mantissa of 2^52.
EIGEN_ALWAYS_INLINE Doubles rough_log2(Doubles x) {
  return Doubles(Words(x) >> kMantissaBits | 0x4330000000000000) - 0x1p52 - 1022.5;
}

// The range of the values, less the two widest gaps between neighbours. It sorts them.
Doubles usual_spread(Doubles* values, Index count) {
  for (Index round = 0; round < count; ++round) {
    for (Index i = round % 2; i + 1 < count; i += 2) order(values[i], values[i + 1]);
  }
  Doubles rest{}, second{}, widest{};
  for (Index i = 1; i < count; ++i) {
    Doubles gap = values[i] - values[i - 1];
    order(gap, second), order(second, widest);
    rest += gap;
  }
  return rest;
}

// The bit counts of one packet of features.
struct BitCounts {
  Words mantissas{};
  Doubles largest{}, smallest = Doubles{} + kNone, lowest_bit = smallest;

  EIGEN_ALWAYS_INLINE void add(Doubles value) {
    const Doubles size = magnitude(value);
    const Words bits = Words(size), mantissa = bits & (kHiddenBit - 1);
    mantissas |= mantissa;
    largest = size > largest ? size : largest;
    smallest = lesser(smallest, unless_zero(size));
    const Doubles lowest = mantissa == 0 ? size : size - Doubles(bits & (bits - 1));
    lowest_bit = lesser(lowest_bit, unless_zero(lowest));
  }

  void add(const BitCounts& other) {
    mantissas |= other.mantissas;
    largest = other.largest > largest ? other.largest : largest;
    smallest = lesser(smallest, other.smallest);
    lowest_bit = lesser(lowest_bit, other.lowest_bit);
  }

  void store(const Samples& samples, Index first, double* result) const {
    const Index d = samples.features.size();
    const bool integer = samples.dtype < Dtype::f16;
    for (Index lane = 0; lane < std::min(kW, d - first); ++lane) {
      double* const column = result + first + lane;
      column[kBits * d] =
          integer ? 64 : kMantissaBits + 1 - __builtin_ctzll(mantissas[lane] | kHiddenBit);
      column[kLargest * d] = largest[lane];
      column[kSmallest * d] = -smallest[lane];
      column[kLowestBit * d] = -lowest_bit[lane];
    }
  }
};

}  // namespace

std::vector<Index> spread_rows(Index n, const double* weights, Index count) {
  const Index gap = n / std::min(n, count);
  std::vector<Index> rows;
  rows.reserve(2 * count);
  // The growing jitter keeps the stride from locking on to periodic data.
  for (Index i = 0; i < n;
       i += weights && weights[i] == 0 ? 1 : gap + (gap > 2) * (rows.size() % 3)) {
    if (!weights || weights[i] != 0) rows.push_back(i);
  }
  return rows;
}

bool survey(const Samples& samples, const double* weights, double* result) {
  const Operand operand{samples};
  const Loader<double> loader(operand);
  const Index n = operand.rows(), d = operand.features();
  const Range columns{0, d};
  const std::vector<Index> rows =
      spread_rows(n, weights, std::clamp(n / 64, kFewestRows, kMostRows));
  const Index count = rows.size();
  double weight = 0;
  for (const Index row : rows) weight += (weights ? weights[row] : 1.0) * n / count;
  const int workers = workers_for(1.0 * d * count * count / kW + 20.0 * d);
  std::vector<LoadScratch> scratches(workers);
  spread_for(columns.pieces(kStripColumns), workers, [&](Index s, int worker) {
    const Range strip = columns.piece(s, kStripColumns);
    LoadScratch& scratch = scratches[worker];
    alignas(kCacheLine) double tile[2 * kMostRows * kStripColumns];
    for (Index i = 0; i < count; ++i) {
      loader.load({rows[i], 1}, strip, tile + i * kStripColumns, kStripColumns, scratch);
    }
    for (Index j = 0; j < strip.size; j += kW) {
      BitCounts bits;
      Doubles values[2 * kMostRows];
      for (Index i = 0; i < count; ++i) {
        bits.add(values[i] = read<Doubles>(tile + i * kStripColumns + j));
      }
      const Doubles spread = usual_spread(values, count);
      const Doubles total = spread > 0 ? Doubles{} + weight : Doubles{};
      const Doubles logs = total * rough_log2(spread);
      bits.store(samples, strip.first + j, result);
      for (Index lane = 0; lane < std::min(kW, strip.size - j); ++lane) {
        result[kSpreadLogs * d + strip.first + j + lane] = logs[lane];
        result[kSpreadWeight * d + strip.first + j + lane] = total[lane];
      }
    }
  });
  // A value with more bits than float32 has shows that no narrower format fits.
  return count == n || *std::min_element(result + kBits * d, result + (kBits + 1) * d) > 24;
}

void count_bits(const Samples& samples, const double* weights, double* result) {
  const Operand operand{samples};
  const Loader<double> loader(operand);
  const Range rows{0, operand.rows()}, columns{0, operand.features()};
  const Index packets = columns.pieces(kW);
  const int workers = workers_for(rows.size * (2.0 * packets * kW + 2));
  const Index chunk = even_piece(rows.size, std::min(kChunkRows, rows.size / workers), kTileRows);
  // Maxima don't depend on their order, so each worker keeps its own.
  std::vector<BitCounts> counts(workers * packets);
  parallel_for(rows.pieces(chunk), workers, [&](Index task, int worker) {
    const Range mine = rows.piece(task, chunk);
    LoadScratch scratch;
    alignas(kCacheLine) double tile[kTileRows * kStripColumns];
    for (Index r = 0; r < mine.pieces(kTileRows); ++r) {
      const Range part = mine.piece(r, kTileRows);
      checkpoint();
      for (Index s = 0; s < columns.pieces(kStripColumns); ++s) {
        const Range strip = columns.piece(s, kStripColumns);
        loader.load(part, strip, tile, kStripColumns, scratch);
        for (Index j = 0; j < strip.size; j += kW) {
          BitCounts bits;
          for (Index i = 0; i < part.size; ++i) {
            if (weights && weights[part.first + i] == 0) continue;
            bits.add(read<Doubles>(tile + i * kStripColumns + j));
          }
          counts[worker * packets + (strip.first + j) / kW].add(bits);
        }
      }
    }
  });
  for (Index p = 0; p < packets; ++p) {
    for (int worker = 1; worker < workers; ++worker) counts[p].add(counts[worker * packets + p]);
    counts[p].store(samples, p * kW, result);
  }
}

}  // namespace eigenwhite
