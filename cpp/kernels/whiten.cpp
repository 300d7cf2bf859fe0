#include "kernels/whiten.hpp"

#include <Eigen/Cholesky>
#include <cmath>
#include <vector>

#include "kernels/eigh.hpp"
#include "kernels/eigh_lanes.hpp"
#include "kernels/load.hpp"
#include "kernels/moments.hpp"
#include "kernels/project.hpp"
#include "kernels/survey.hpp"
#include "runtime/pool.hpp"

namespace eigenwhite {
namespace {

using Eigen::ArrayXd;
using Eigen::MatrixXd;

constexpr Index kW = kLanes<double>;
constexpr Index kFetchedBytes = 128 << 10;  // of samples, asked of memory all at once
// In variances. It multiplies the rounding of the products, which the promise has room for.
constexpr double kFarthestShift = 25;
// The orders up to which lanes are the quicker eigensolver: for one problem, and for many.
constexpr Index kLaneOrderAlone = 24, kLaneOrder = 64;

// Holds one problem at a time.
class Whitening {
 public:
  Whitening(const Recipe& recipe, Index d)
      : recipe_(recipe),
        d_(d),
        kept_(recipe.components ? recipe.components : d),
        shift_(round_up(d, kLanes<double>)),
        mean_(d),
        mean_low_(d),
        values_(d),
        matrix_(d, d),
        axes_(d, d) {}

  // Finds the covariance of the samples times `scale_`. Returns whether it is sound so far.
  bool measure(const Samples& samples) {
    const Index n = samples.rows.size();
    const double count = n;
    if (n * d_ * samples.item <= kFetchedBytes) Lookahead(samples, {0, n}, {0, d_}, 1).step();
    // The first sample is usually near enough to the mean, and if not, one pass has found that.
    Loader<double>({samples}).load({0, 1}, {0, d_}, shift_.data(), shift_.size(), scratch_);
    for (int pass = 0;; ++pass) {
      const PassReport report =
          moments({samples, shift_.data()}, nullptr, count, Products::float64, false, mean_.data(),
                  mean_low_.data(), matrix_.data(), nullptr);
      if (!report.finite || report.underflowed) return false;
      const auto offsets = (mean_ - shift_.head(d_)).square() * count;
      if ((offsets <= kFarthestShift * matrix_.diagonal().array()).all()) break;
      if (pass > 0) return false;
      shift_.head(d_) = mean_;
    }
    matrix_ /= count - 1;
    deviations_ = matrix_.diagonal().array().sqrt();
    if (!(deviations_ < recipe_.range && deviations_ * recipe_.range > 1).all()) return false;
    scale_.setOnes(d_);
    if (recipe_.correlation) {
      scale_ = deviations_.inverse();
      matrix_ = scale_.matrix().asDiagonal() * matrix_ * scale_.matrix().asDiagonal();
    }
    return matrix_.diagonal().maxCoeff() < recipe_.condition * matrix_.diagonal().minCoeff();
  }

  void enter(LaneEigensolver& solver, Index lane, bool sound) {
    if (!sound) matrix_.setIdentity();
    solver.set(lane, matrix_.data());
  }
  void take(const LaneEigensolver& solver, Index lane) {
    solver.get(lane, values_.data(), axes_.data());
  }

  void decompose_alone() {
    if (recipe_.form == Form::standardize) {
      values_ = matrix_.diagonal();
      return;
    }
    const Decomposition decomposition(matrix_.data(), d_);
    values_ = decomposition.values();
    if (recipe_.form != Form::cholesky) decomposition.vectors(kept_, axes_.data());
  }

  bool apply(const Samples& samples, const Samples& out) {
    if (!set_weights(samples)) return false;
    const Projection job{{samples, mean_.data(), mean_low_.data(), scale_.data()},
                         {matrix_at(matrix_.data(), out.features.size(), d_, d_).transposed()}};
    return out.dtype == Dtype::f32 ? project<float>(job, out) : project<double>(job, out);
  }

 private:
  // Whether this variance is clear of the rounding of the stored values.
  bool above_rounding(const Samples& samples, double variance) const {
    if (samples.dtype < Dtype::f16) return true;
    const auto limits =
        recipe_.clearance * (deviations_.square() + mean_.square()) * scale_.square();
    if (variance > std::ldexp(limits.maxCoeff(), -2 * recipe_.fewest_bits)) return true;
    Eigen::ArrayXXd seen(d_, Index{kSurveyRows});
    survey(samples, nullptr, seen.data());
    const auto squared_roundoff = [&](double bits) {
      return std::ldexp(1.0, -2 * std::max(recipe_.fewest_bits, static_cast<int>(bits)));
    };
    return variance > (limits * seen.col(kBits).unaryExpr(squared_roundoff)).maxCoeff();
  }

  // Replaces `matrix_` by the weights, with a column for each output.
  bool set_weights(const Samples& samples) {
    const Form form = recipe_.form;
    const auto variances = matrix_.diagonal().array();
    const auto values = values_.head(kept_);
    const double at_zero = recipe_.shrinkage * variances.mean() + recipe_.eps;
    const double least = values.maxCoeff() / recipe_.condition;
    // The axes of null directions are arbitrary, and only "pca" or a truncation would show them.
    const bool hidden = form != Form::pca && kept_ == d_ && at_zero > 0;
    const double weakest = (values < (hidden ? recipe_.negligible * at_zero : -least))
                               .select(variances.minCoeff(), values.min(variances.minCoeff()))
                               .minCoeff();
    gains_ = (1 - recipe_.shrinkage) * values.max(0) + at_zero;
    if (!(gains_.minCoeff() > least && weakest * recipe_.condition > variances.maxCoeff() &&
          gains_.maxCoeff() < recipe_.range * recipe_.range && above_rounding(samples, weakest))) {
      return false;
    }
    gains_ = gains_.rsqrt();

    auto axes = axes_.leftCols(kept_);
    if (form == Form::standardize) {
      matrix_ = gains_.matrix().asDiagonal();
    } else if (form == Form::cholesky) {
      axes_ = (1 - recipe_.shrinkage) * matrix_ + at_zero * MatrixXd::Identity(d_, d_);
      Eigen::LLT<Eigen::Ref<MatrixXd>>(axes_).matrixU().solveInPlace(matrix_.setIdentity());
    } else if (form == Form::pca) {
      orient(axes.data(), kept_, d_, values_.data());
      matrix_.leftCols(kept_) = axes * gains_.matrix().asDiagonal();
    } else {
      scatter({matrix_at(axes.data(), kept_, d_, d_)}, gains_.data(), Products::float64,
              {matrix_.data()});
    }
    return true;
  }

  const Recipe& recipe_;
  const Index d_, kept_;
  LoadScratch scratch_;
  ArrayXd shift_, mean_, mean_low_, deviations_, scale_, values_, gains_;
  MatrixXd matrix_, axes_;
};

}  // namespace

void whiten(const Samples& first, const Axes& problems, const Recipe& recipe, const Samples& out,
            bool* sound) {
  const Index n = first.rows.size(), d = first.features.size();
  const Range all{0, problems.size()};
  const double cycles = d * (d * (n / 4.0 + d) + 1000) + 1e4;
  const int workers = all.size > 1 ? workers_for(cycles * all.size) : 1;
  const bool in_lanes =
      recipe.form != Form::standardize && d <= (all.size > 1 ? kLaneOrder : kLaneOrderAlone);
  const Index together = in_lanes ? std::min(kW, ceil_div(all.size, workers)) : 1;
  const Index share = round_up(ceil_div(all.size, 16 * workers), together);
  spread_for(all.pieces(share), workers, [&](Index task, int) {
    const OneThread alone(workers > 1);
    std::vector<Whitening> held;
    held.reserve(together);
    for (Index lane = 0; lane < together; ++lane) held.emplace_back(recipe, d);
    LaneEigensolver solver(in_lanes ? d : 0);
    Samples samples = first, results = out;
    results.rows = {n, out.rows.step()};
    const Range mine = all.piece(task, share);
    for (Index g = 0; g < mine.pieces(together); ++g) {
      checkpoint();
      const Range group = mine.piece(g, together);
      bool* const good = sound + group.first;
      for (Index i = 0; i < group.size; ++i) {
        samples.data = first.data + problems.offset(group.first + i);
        good[i] = held[i].measure(samples);
      }
      for (Index lane = 0; in_lanes && lane < kW; ++lane) {
        const Index i = std::min(lane, group.size - 1);
        held[i].enter(solver, lane, good[i]);
      }
      if (in_lanes && !solver.solve()) std::fill_n(good, group.size, false);
      for (Index i = 0; i < group.size; ++i) {
        if (!good[i]) continue;
        in_lanes ? held[i].take(solver, i) : held[i].decompose_alone();
        samples.data = first.data + problems.offset(group.first + i);
        results.data = out.at((group.first + i) * n, 0);
        good[i] = held[i].apply(samples, results);
      }
    }
  });
}

}  // namespace eigenwhite
