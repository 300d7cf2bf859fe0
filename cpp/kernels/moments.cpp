#include "kernels/moments.hpp"

#include <atomic>
#include <cmath>
#include <vector>

#include "kernels/load.hpp"
#include "kernels/survey.hpp"
#include "runtime/pool.hpp"
#include "runtime/underflow.hpp"

namespace eigenwhite {
namespace {

using Eigen::ArrayXd;
using Values = Eigen::Map<ArrayXd>;

// A shift that is z deviations from the mean multiplies the rounding by 1 + z^2. The mean of 32
// rows almost never has z > 1. Variances alone are judged by nothing finer than 1e-9, so they can
// bear a z of 4, and a pilot that costs less.
constexpr Index kPilotRows = 32;
constexpr double kDiagonalLeeway = 16;
constexpr double kMinuteReach = 1e-12;
constexpr Index kStripColumns = 8192, kStageColumns = 128;
constexpr Index kStageBytes = 16 << 10;
constexpr Index kExactRows = 512;  // whose 8-bit squares float32 can sum exactly

struct Pilot {
  ArrayXd mean, reach;  // the reach is the furthest of the rows from the first
};

// From a strided sample of the rows that have weight. The mean is taken about the first of them,
// so that a constant column comes out exact.
Pilot pilot_of(Operand plain, const double* weights, bool diagonal, bool reach) {
  plain.shift = nullptr;
  const Loader<double> loader(plain);
  const Index n = plain.rows(), d = plain.features();
  const std::vector<Index> rows =
      spread_rows(n, weights, diagonal ? std::clamp<Index>(n / 8, 4, kPilotRows) : kPilotRows);
  LoadScratch scratch;
  ArrayXd first = ArrayXd::Zero(tile_stride<double>(d)), row(first.size());
  Pilot pilot{ArrayXd::Zero(d), ArrayXd::Zero(reach ? d : 0)};
  for (const Index i : rows) {
    loader.load({i, 1}, {0, d}, i == rows[0] ? first.data() : row.data(), row.size(), scratch);
    if (i == rows[0]) continue;
    pilot.mean += (row - first).head(d);
    if (reach) pilot.reach = pilot.reach.max((row - first).head(d).abs());
  }
  pilot.mean = first.head(d) + pilot.mean / static_cast<double>(rows.size());
  return pilot;
}

// The scatter of float32 values, with minute columns magnified by a power of two while they are
// multiplied. Their products would otherwise underflow.
bool rounded_scatter(Operand operand, const double* weights, Products products,
                     const ArrayXd& reach, const ScatterResult& result) {
  const auto minute = reach > 0 && reach < kMinuteReach;
  if (!minute.any()) return scatter(operand, weights, products, result);
  const Index d = reach.size();
  const auto factor = [](double size) { return std::ldexp(1.0, std::min(100, -std::ilogb(size))); };
  const ArrayXd scale = minute.select(reach, 1.0).unaryExpr(factor), undo = scale.inverse();
  operand.scale = scale.data();
  const bool underflowed = scatter(operand, weights, products, result);
  for (Index i = 0; i < d; ++i) Values(result.matrix + i * d, d) *= undo[i] * undo;
  Values(result.sums, d) *= undo;
  Values(result.spread, d) *= undo.square();
  return underflowed;
}

// sums = sum of w_i y_i and squares = sum of w_i y_i^2, where a stage's rows are summed in T.
// Returns whether a product underflowed.
template <class T>
bool column_sums(const Operand& operand, const double* weights, double* sums, double* squares) {
  using P = Packet<T>;
  const Loader<T> loader(operand);
  const Range rows{0, operand.rows()}, columns{0, operand.features()};
  const int workers = workers_for(rows.size * (0.5 * columns.size + 2));
  const Index stage_width = operand.samples.column_major() ? 16 : kStageColumns;
  const Index piece = even_piece(columns.size, stage_width, kLanes<T>);
  const Index width =
      even_piece(columns.size, stage_width == kStageColumns ? kStripColumns : 1, piece);
  const Index strips = columns.pieces(width), stride = tile_stride<T>(piece);
  const Index height = std::min(kExactRows, kStageBytes / Index{sizeof(T)} / piece);
  const Index chunk = even_piece(rows.size, rows.size / ceil_div(4 * workers, strips), height);
  const Index chunks = rows.pieces(chunk), pitch = strips * width;
  Eigen::ArrayXXd totals = Eigen::ArrayXXd::Zero(2 * pitch, chunks);
  std::vector<LoadScratch> scratch(workers);
  std::vector<Buffer<T>> stages(workers);
  std::atomic<bool> underflowed{false};
  const auto add_stage = [&](const T* stage, Range part, Index size, double* sum, Lookahead ahead) {
    for (Index j = 0; j < size; j += kLanes<T>) {
      ahead.step();
      // Four rows are summed apart, so that no addition waits for the last.
      P first[4] = {}, second[4] = {};
      const auto add = [&](Index i, Index to) {
        const P value = ploadu<P>(stage + i * stride + j);
        const P weighted =
            weights ? value * pset1<P>(static_cast<T>(weights[part.first + i])) : value;
        first[to] += weighted;
        second[to] = pmadd(weighted, value, second[to]);
      };
      Index i = 0;
      for (; i + 4 <= part.size; i += 4) unrolled<4>([&](auto k) { add(i + k, k); });
      for (; i < part.size; ++i) add(i, 0);
      const auto flush = [](double* to, const P* parts) {
        add_scaled<T>(to, (parts[0] + parts[1]) + (parts[2] + parts[3]), pset1<Packet<double>>(1));
      };
      flush(sum + j, first), flush(sum + pitch + j, second);
    }
  };
  parallel_for(chunks * strips, workers, [&](Index task, int worker) {
    const Range mine = rows.piece(task / strips, chunk),
                strip = columns.piece(task % strips, width);
    T* const stage = stages[worker].reserve(height * stride);
    const UnderflowWatch watch(underflowed);
    for (Index r = 0; r < mine.pieces(height); ++r) {
      if (r % 256 == 255) checkpoint();
      const Range part = mine.piece(r, height);
      for (Index p = 0; p < strip.pieces(piece); ++p) {
        const Range some = strip.piece(p, piece);
        loader.load(part, some, stage, stride, scratch[worker]);
        const bool more = some.end() < strip.end();
        add_stage(stage, part, some.size, &totals(some.first, task / strips),
                  {operand.samples, more ? part : mine.piece(r + 1, height),
                   strip.piece(more ? p + 1 : 0, piece), piece / kLanes<T>});
      }
    }
  });
  // Eigen's rowwise sum would add in an order that depends on the result's alignment.
  for (Index c = 1; c < chunks; ++c) totals.col(0) += totals.col(c);
  Values(sums, columns.size) = totals.col(0).head(columns.size);
  Values(squares, columns.size) = totals.col(0).segment(pitch, columns.size);
  return underflowed;
}

}  // namespace

PassReport moments(Operand operand, const double* weights, double total, Products products,
                   bool diagonal, double* mean, double* mean_low, double* matrix, double* spread) {
  const Index d = operand.features();
  const bool exact = products == Products::exact;
  const bool rounded = is_rounded(products) && !diagonal;
  const auto representable = [&](double value) {
    return rounded ? static_cast<float>(value) : value;
  };
  Pilot pilot;
  if (rounded || !(exact || operand.shift)) pilot = pilot_of(operand, weights, diagonal, rounded);
  ArrayXd shift;
  if (exact) {
    shift.setConstant(d, operand.samples.dtype == Dtype::u8 ? 128 : 0);
  } else if (operand.shift) {
    shift = Eigen::Map<const ArrayXd>(operand.shift, d).unaryExpr(representable);
  } else {
    shift = pilot.mean.unaryExpr(representable);
  }
  operand.shift = shift.data();

  ArrayXd sums(d);
  PassReport report{};
  const auto sum_columns = exact ? column_sums<float> : column_sums<double>;
  const ScatterResult result{matrix, sums.data(), spread};
  report.underflowed = diagonal  ? sum_columns(operand, weights, sums.data(), matrix)
                       : rounded ? rounded_scatter(operand, weights, products, pilot.reach, result)
                                 : scatter(operand, weights, products, result);

  // Exact sums first move, exactly, to the whole number nearest the mean, so nothing cancels.
  const ArrayXd step = exact ? ArrayXd((sums / total).round()) : ArrayXd::Zero(d);
  const ArrayXd rest = sums - total * step;
  const ArrayXd root = rest / std::sqrt(total);
  if (diagonal) {
    Values(matrix, d) = Values(matrix, d) - step * sums - step * rest - root * root;
  } else {
    parallel_for(ceil_div(d, 64), workers_for(1.0 * d * d), [&](Index task, int) {
      for (Index i = 64 * task; i < std::min(d, 64 * (task + 1)); ++i) {
        Values row(matrix + i * d, d);
        if (exact) row = row - step[i] * sums - rest[i] * step;
        row -= root[i] * root;
      }
    });
  }

  report.finite = true;
  for (Index j = 0; j < d; ++j) {
    double& squares = matrix[diagonal ? j : j * (d + 1)];
    const double base = shift[j] + step[j], offset = rest[j] / total;
    // Knuth's two-sum: mean + mean_low equals base + offset exactly.
    mean[j] = base + offset;
    const double carried = mean[j] - base;
    mean_low[j] = (base - (mean[j] - carried)) + (offset - carried);
    report.finite &= std::abs(squares) / total <= 1 / kSmallestVariance && std::isfinite(mean[j]);
    report.underflowed |= squares > 0 && squares / total < kSmallestVariance;
    report.off_centre |= !exact && root[j] * root[j] > (diagonal ? kDiagonalLeeway : 1) * squares &&
                         representable(mean[j]) != base;
    if (squares < 0) squares = 0;
  }
  return report;
}

void add_scatters(const double* first, const double* second, const double* between, Index d,
                  double* sum) {
  using Row = Eigen::Map<const ArrayXd>;
  parallel_for(ceil_div(d, 64), eager_workers_for(1.0 * d * d), [&](Index task, int) {
    for (Index i = 64 * task; i < std::min(d, 64 * (task + 1)); ++i) {
      Values(sum + i * d, d) =
          Row(first + i * d, d) + Row(second + i * d, d) + between[i] * Row(between, d);
    }
  });
}

}  // namespace eigenwhite
