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

// An eigenvector in terms of the mixed vectors.
void Merge::set_coefficients(const Origin& origin, double* row, ArrayXd& scratch) const {
  std::fill_n(row, mixed_[0].size() + mixed_[1].size(), 0.0);
  if (columns_[origin.basis] < 0) return;
  if (origin.root < 0) {
    row[columns_[origin.basis]] = 1;
  } else {
    secular_.vector(origin.root, scratch);
    for (Index i = 0; i < scratch.size(); ++i) row[pole_columns_[i]] = scratch[i];
  }
  for (auto turn = rotations_.rbegin(); turn != rotations_.rend(); ++turn) {
    const double a = row[turn->first], b = row[turn->second];
    row[turn->first] = turn->cosine * a + turn->sine * b;
    row[turn->second] = turn->cosine * b - turn->sine * a;
  }
}

void Merge::vectors(Index count, double* rows) const {
  const Index n = values_.size(), first = halves_[0].values.size();
  const Index width = mixed_[0].size() + mixed_[1].size();
  const Range wanted{0, count};
  const Index height = even_piece(count, kRowsAtOnce, 1);
  Buffer<double> buffer;
  double* const coefficients = buffer.reserve(height * width);
  for (Index part = 0; part < wanted.pieces(height); ++part) {
    const Range some = wanted.piece(part, height);
    const int workers = eager_workers_for(4.0 * some.size * width);
    parallel_for(some.pieces(kRowsPerTask), workers, [&](Index task, int) {
      ArrayXd scratch;
      const Range mine = some.piece(task, kRowsPerTask);
      for (Index i = mine.first; i < mine.end(); ++i)
        set_coefficients(origins_[i], coefficients + (i - some.first) * width, scratch);
    });
    for (const int half : {0, 1}) {
      const Index order = halves_[half].values.size(), depth = mixed_[half].size();
      Samples basis = matrix_at(halves_[half].vectors.data(), order, order, order);
      if (depth == 0) basis.rows = {0, 0};
      if (0 < depth && depth < order) basis.picks = mixed_[half].data(), basis.picked = depth;
      const double* const left = coefficients + half * mixed_[0].size();
      project<double>({{matrix_at(left, some.size, depth, width)}, {basis}},
                      matrix_at(rows + some.first * n + half * first, some.size, order, n));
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
