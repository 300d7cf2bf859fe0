#include "kernels/divide.hpp"

#include <Eigen/Eigenvalues>
#include <cmath>
#include <stdexcept>

#include "kernels/project.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

using Eigen::ArrayXd;

constexpr Index kLeafOrder = 16;
constexpr Index kRowsAtOnce = 1024, kRowsPerTask = 32;
constexpr Index kNodes = Secular::kNodes, kFewestInterpolated = 640;

Eigenpairs solve_leaf(const ArrayXd& diagonal, const ArrayXd& off_diagonal, Range some) {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, kLeafOrder, kLeafOrder>;
  const Index n = some.size;
  Eigen::SelfAdjointEigenSolver<Matrix> solver;
  solver.computeFromTridiagonal(diagonal.segment(some.first, n),
                                off_diagonal.segment(some.first, n - 1));
  if (solver.info() != Eigen::Success) throw std::domain_error("the eigensolver did not converge");
  Eigenpairs pairs{solver.eigenvalues().reverse(), {}};
  Eigen::Map<Matrix>(pairs.vectors.reserve(n * n), n, n) =
      solver.eigenvectors().rowwise().reverse();
  return pairs;
}

}  // namespace

Merge::Merge(Eigenpairs upper, Eigenpairs lower, double link, double tolerance)
    : halves_{std::move(upper), std::move(lower)} {
  const auto entries = [&](int half, Index place) {
    const Index order = halves_[half].values.size();
    return Eigen::Map<const Eigen::ArrayXXd>(halves_[half].vectors.data(), order, order)
        .row(place)
        .transpose();
  };
  const Index first = halves_[0].values.size(), n = first + halves_[1].values.size();
  const double root = std::sqrt(std::abs(link));
  ArrayXd diagonal(n), z(n);
  diagonal << halves_[0].values, halves_[1].values;
  z << root * entries(0, first - 1), std::copysign(root, link) * entries(1, 0);

  std::vector<Index> ascending, poles;
  columns_.assign(n, -1);
  for (Index i = 0; i < n; ++i) {
    if (2 * root * std::abs(z[i]) <= tolerance) {
      origins_.push_back({diagonal[i], -1, i});
    } else {
      columns_[i] = ascending.size();
      ascending.push_back(i);
      mixed_[i >= first].push_back(i < first ? i : i - first);
    }
  }
  std::stable_sort(ascending.begin(), ascending.end(),
                   [&](Index i, Index j) { return diagonal[i] < diagonal[j]; });
  // Two poles that are nearly equal can be turned so that one of them has no share of z.
  for (const Index j : ascending) {
    const Index i = poles.empty() ? j : poles.back();
    const double gap = diagonal[j] - diagonal[i], square = z[i] * z[i] + z[j] * z[j];
    if (i != j && std::abs(gap * z[i] * z[j]) <= tolerance * square) {
      const double length = std::sqrt(square), cosine = z[j] / length, sine = z[i] / length;
      rotations_.push_back({columns_[i], columns_[j], cosine, sine});
      origins_.push_back({diagonal[i] + sine * sine * gap, -1, i});
      diagonal[j] -= sine * sine * gap, z[j] = length;
      poles.pop_back();
    }
    poles.push_back(j);
  }

  secular_ = Secular(diagonal(poles), z(poles));
  for (const Index i : poles) {
    const Index number = pole_columns_.size();
    origins_.push_back({secular_.value(number), number, i});
    pole_columns_.push_back(columns_[i]);
  }
  std::stable_sort(origins_.begin(), origins_.end(),
                   [](const Origin& a, const Origin& b) { return a.value > b.value; });
  values_ = ArrayXd::NullaryExpr(n, [&](Index i) { return origins_[i].value; });
}

// The coefficients of a vector with these entries for the poles, or else with 1 in this column.
void Merge::set_row(const ArrayXd& entries, Index column, double* row) const {
  std::fill_n(row, mixed_[0].size() + mixed_[1].size(), 0.0);
  for (Index i = 0; i < entries.size(); ++i) row[pole_columns_[i]] = entries[i];
  if (column >= 0) row[column] = 1;
  for (auto turn = rotations_.rbegin(); turn != rotations_.rend(); ++turn) {
    const double a = row[turn->first], b = row[turn->second];
    row[turn->first] = turn->cosine * a + turn->sine * b;
    row[turn->second] = turn->cosine * b - turn->sine * a;
  }
}

Merge::Band Merge::set_coefficients(Range rows, bool may_interpolate, double* coefficients,
                                    double* far, double* weights) const {
  const Index split = mixed_[0].size(), width = split + mixed_[1].size(), poles = secular_.size();
  Index lowest = poles, highest = -1;
  for (Index i = rows.first; i < rows.end(); ++i) {
    const Index root = origins_[i].root;
    if (root >= 0) lowest = std::min(lowest, root), highest = std::max(highest, root);
  }
  Secular::Interval interval{0, 0, {0, poles}};
  if (may_interpolate && lowest < highest)
    interval = secular_.interval_of({lowest, highest + 1 - lowest});
  Band band{rows, interval.near.size < poles - 2 * kNodes, {}};
  ArrayXd entries, used = ArrayXd::Zero(width);
  for (Index node = 0; band.interpolated && node < kNodes; ++node) {
    secular_.far_entries(interval, node, entries);
    set_row(entries, -1, far + node * width);
  }
  if (may_interpolate) std::fill_n(weights, rows.size * kNodes, 0.0);
  if (may_interpolate && !band.interpolated) std::fill_n(far, kNodes * width, 0.0);
  for (Index i = 0; i < rows.size; ++i) {
    const Origin& origin = origins_[rows.first + i];
    double* const row = coefficients + i * width;
    if (origin.root < 0) {
      set_row({}, columns_[origin.basis], row);
    } else {
      const double factor = secular_.vector(origin.root, entries);
      if (band.interpolated) {
        secular_.node_weights(interval, origin.root, factor, weights + i * kNodes);
        entries.head(interval.near.first) = 0, entries.tail(poles - interval.near.end()) = 0;
      }
      set_row(entries, -1, row);
    }
    if (may_interpolate) used += Eigen::Map<ArrayXd>(row, width).abs();
  }
  for (const int half : {0, 1}) {
    Index first = 0, end = mixed_[half].size();
    while (may_interpolate && first < end && used[half * split + first] == 0) ++first;
    while (may_interpolate && first < end && used[half * split + end - 1] == 0) --end;
    band.used[half] = {first, end - first};
  }
  return band;
}

// rows = coefficients * the mixed vectors, or that is added `onto` them.
void Merge::multiply(const double* coefficients, Index count, const Range* used, bool onto,
                     double* rows) const {
  const Index split = mixed_[0].size(), width = split + mixed_[1].size();
  for (const int half : {0, 1}) {
    const Index order = halves_[half].values.size();
    const auto [first, depth] = used[half];
    const std::int64_t* const picks = mixed_[half].data() + first;
    Samples basis = matrix_at(halves_[half].vectors.data(), order, order, order);
    if (depth > 0 && picks[depth - 1] - picks[0] >= depth) {
      basis.picks = picks, basis.picked = depth;
    } else {
      basis.data = basis.at(depth > 0 ? picks[0] : 0, 0), basis.rows = {depth, order * basis.item};
    }
    const Samples out =
        matrix_at(rows + half * halves_[0].values.size(), count, order, values_.size());
    Projection job{{matrix_at(coefficients + half * split + first, count, depth, width)}, {basis}};
    if (onto) job.addend = Operand{out};
    project<double>(job, out);
  }
}

void Merge::vectors(Index count, double* rows) const {
  const Index n = values_.size(), first = halves_[0].values.size();
  const Range all[2] = {{0, Index(mixed_[0].size())}, {0, Index(mixed_[1].size())}};
  const Index width = all[0].size + all[1].size, height = even_piece(count, kRowsAtOnce, 1);
  // A taller band has more near poles, and shorter ones need more rows of far entries in all.
  const Index best = static_cast<Index>(std::sqrt(kNodes * secular_.size() / 2));
  const bool interpolating = secular_.size() >= kFewestInterpolated && count >= 2 * best;
  const Index band_rows = interpolating ? even_piece(height, best, 8) : kRowsPerTask;
  const Index nodes = interpolating ? kNodes : 0, most = nodes * ceil_div(height, band_rows);
  Buffer<double> buffer;
  double* const coefficients = buffer.reserve(height * (width + nodes) + most * (width + n));
  double *const weights = coefficients + height * width, *const far = weights + height * nodes,
                *const shared = far + most * width;
  const Range wanted{0, count};
  for (Index part = 0; part < wanted.pieces(height); ++part) {
    const Range some = wanted.piece(part, height);
    std::vector<Band> bands(some.pieces(band_rows));
    parallel_for(bands.size(), eager_workers_for(4.0 * some.size * width), [&](Index b, int) {
      bands[b] = set_coefficients(some.piece(b, band_rows), interpolating,
                                  coefficients + b * band_rows * width, far + b * nodes * width,
                                  weights + b * band_rows * nodes);
    });
    if (!interpolating) {
      multiply(coefficients, some.size, all, false, rows + some.first * n);
      continue;
    }
    multiply(far, bands.size() * kNodes, all, false, shared);
    for (std::size_t b = 0; b < bands.size(); ++b) {
      const Band& band = bands[b];
      double* const out = rows + band.rows.first * n;
      if (band.interpolated) {
        project<double>(
            {{matrix_at(weights + b * band_rows * kNodes, band.rows.size, kNodes, kNodes)},
             {matrix_at(shared + b * kNodes * n, kNodes, n, n)}},
            matrix_at(out, band.rows.size, n, n));
      }
      multiply(coefficients + b * band_rows * width, band.rows.size, band.used, band.interpolated,
               out);
    }
  }
  for (Index i = 0; i < count; ++i) {
    const Index basis = origins_[i].basis, half = basis >= first;
    const Index order = halves_[half].values.size();
    if (columns_[basis] >= 0) continue;
    std::copy_n(halves_[half].vectors.data() + (basis - half * first) * order, order,
                rows + i * n + half * first);
  }
}

Merge divide_and_conquer(ArrayXd diagonal, const ArrayXd& off_diagonal) {
  const Index n = diagonal.size();
  const double tolerance =
      0x1p-52 * std::max(diagonal.abs().maxCoeff(), off_diagonal.abs().maxCoeff());
  Index count = 2;
  while (count * kLeafOrder < n) count *= 2;
  const auto start = [&](Index part) { return n * part / count; };
  for (Index part = 1; part < count; ++part)
    diagonal.segment(start(part) - 1, 2) -= std::abs(off_diagonal[start(part) - 1]);

  std::vector<Eigenpairs> parts(count);
  const int workers = eager_workers_for(2e3 * n);
  parallel_for(count, workers, [&](Index i, int) {
    parts[i] = solve_leaf(diagonal, off_diagonal, {start(i), start(i + 1) - start(i)});
  });
  // The result for parts [i, i + span) is kept at i.
  const auto merged = [&](Index i, Index span) {
    const Index middle = i + span / 2;
    return Merge(std::move(parts[i]), std::move(parts[middle]), off_diagonal[start(middle) - 1],
                 tolerance);
  };
  for (Index span = 2; span < count; span *= 2) {
    // While there are enough merges, each has a thread. After that, each has them all.
    const int sharing = n * span / count > 256 ? num_threads() : workers;
    parallel_for(count / span, count / span >= sharing ? sharing : 1, [&](Index task, int) {
      const Merge merge = merged(task * span, span);
      Eigenpairs& pairs = parts[task * span] = {merge.values(), {}};
      const Index order = pairs.values.size();
      merge.vectors(order, pairs.vectors.reserve(order * order));
    });
  }
  return merged(0, count);
}

}  // namespace eigenwhite
