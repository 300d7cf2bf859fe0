#include "kernels/load.hpp"

#include <cmath>

#include "kernels/copy.hpp"

namespace eigenwhite {
namespace {

constexpr Index kPreparedBytes = 12 << 10;

template <class Source>
struct Type {
  using type = Source;
};

template <class Visit>
auto with_source_type(Dtype dtype, Visit visit) {
  // clang-format off
  switch (dtype) {
    case Dtype::boolean: return visit(Type<bool>{});
    case Dtype::u8: return visit(Type<std::uint8_t>{});
    case Dtype::i8: return visit(Type<std::int8_t>{});
    case Dtype::u16: return visit(Type<std::uint16_t>{});
    case Dtype::i16: return visit(Type<std::int16_t>{});
    case Dtype::u32: return visit(Type<std::uint32_t>{});
    case Dtype::i32: return visit(Type<std::int32_t>{});
    case Dtype::u64: return visit(Type<std::uint64_t>{});
    case Dtype::i64: return visit(Type<std::int64_t>{});
    case Dtype::f16: return visit(Type<Eigen::half>{});
    case Dtype::f32: return visit(Type<float>{});
    default: return visit(Type<double>{});
  }
  // clang-format on
}

// x - shift. What rounding takes from a 64-bit integer is added last, so an offset costs no digits.
template <class T, class Source>
EIGEN_ALWAYS_INLINE Packet<T> read_shifted(const char* from, Packet<T> shift) {
  if constexpr (std::is_integral_v<Source> && sizeof(Source) == 8 && sizeof(T) == 8) {
    const auto [high, low] = read_in_halves<Source>(from);
    const auto rounded = high + low;
    return (rounded - shift) + (low - (rounded - high));
  } else {
    return read_as<T, Source>(from) - shift;
  }
}

// Centres and scales one row by its own statistics.
template <class T>
void prepare_row(T* row, Index size, const Preparation& how) {
  using P = Packet<T>;
  const Index last = (size - 1) / kLanes<T> * kLanes<T>;
  const P valid = first_lanes<T>(size - last);
  const auto sum_about = [&](P centre, auto add) {
    P sums[2] = {add(P{}, pand(ploadu<P>(row + last) - centre, valid)), P{}};
    for (Index j = 0; j < last; j += kLanes<T>) {
      sums[0] = add(std::exchange(sums[1], sums[0]), ploadu<P>(row + j) - centre);
    }
    return predux(sums[0] + sums[1]);
  };
  // Taken about the first value, the mean of a flat row is exact.
  const P first = pset1<P>(row[0]);
  const T share = T{1} / size;
  const P mean = first + pset1<P>(share * sum_about(first, [](P sum, P x) { return sum + x; }));
  T factor = 1;
  if (how.eps) {
    const T power = share * sum_about(mean, [](P sum, P x) { return pmadd(x, x, sum); }) +
                    static_cast<T>(*how.eps);
    // An overflow must show in the result.
    factor = (power == 0 ? 0 : 1 / std::sqrt(power)) + (power - power);
  }
  const P centre = how.center ? mean : P{}, scale = pset1<P>(factor);
  for (Index j = 0; j <= last; j += kLanes<T>)
    pstoreu(row + j, (ploadu<P>(row + j) - centre) * scale);
}

}  // namespace

Lookahead::Lookahead(const Samples& samples, Range rows, Range features, Index steps) {
  if (rows.size <= 0 || samples.picks || !samples.rows.even() || !samples.features.even()) return;
  const bool by_column = samples.column_major();
  if (!by_column && !samples.features.dense(samples.item)) return;
  strip_ = samples.at(rows.first, features.first);
  strips_ = by_column ? features.size : rows.size;
  strip_step_ = by_column ? samples.features.step() : samples.rows.step();
  length_ = (by_column ? rows.size : features.size) * samples.item;
  if (strip_step_ > 0 && strip_step_ < length_ + kCacheLine) {
    length_ += (strips_ - 1) * strip_step_;
    strips_ = 1;
  }
  quota_ = ceil_div(strips_ * ceil_div(length_, kCacheLine), steps);
}

template <class T>
Loader<T>::Loader(const Operand& operand, bool transposed)
    : samples_(transposed ? operand.samples.transposed() : operand.samples),
      transposed_(transposed),
      preparation_(operand.preparation),
      period_(operand.period),
      pitch_(round_up(operand.features(), kLanes<T>) + kLanes<T>),
      convert_rows_(with_source_type(samples_.dtype, [](auto source) {
        return &Loader::convert_rows<typename decltype(source)::type>;
      })) {
  if (preparation_) {
    unprepared_ = std::make_unique<Loader>(
        Operand{samples_, preparation_->shift, nullptr, preparation_->scale});
  }
  if (!operand.shift && !operand.scale) return;
  using Given = Eigen::Map<const Eigen::ArrayXd>;
  using Term = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>;
  const Index d = operand.features();
  T* const scale = terms_.reserve((2 * period_ + 1) * pitch_);
  for (Index row = 0; row <= 2 * period_; ++row) {
    const Index given = operand.shift || row == 0 ? d : 0;
    std::fill(scale + row * pitch_ + given, scale + (row + 1) * pitch_, T{0});
  }
  T* const shift = scale + pitch_;
  T* const offset = shift + period_ * pitch_;
  if (operand.scale) {
    Term(scale, d) = Given(operand.scale, d).template cast<T>();
  } else {
    Term(scale, d) = 1;
  }
  for (Index row = 0; operand.shift && row < period_; ++row) {
    const Given exact(operand.shift + row * d, d);
    Term rounded(shift + row * pitch_, d), rest(offset + row * pitch_, d);
    rounded = exact.template cast<T>();
    rest = (rounded.template cast<double>() - exact).template cast<T>();
    if (operand.shift_low) rest -= Given(operand.shift_low + row * d, d).template cast<T>();
    if (operand.scale) rest *= Term(scale, d);
  }
  scale_ = scale, shift_ = shift, offset_ = offset;
}

// Converts rows of contiguous values, reading up to a packet beyond the end of each.
template <class T>
template <class Source>
void Loader<T>::convert_rows(const char* from, Index step, Range rows, Range features, T* tile,
                             Index stride) const {
  using P = Packet<T>;
  const Index last = (features.size - 1) / kLanes<T> * kLanes<T>;
  const P valid = first_lanes<T>(features.size - last);
  const auto convert_row = [&](auto value) {
    for (Index j = 0; j < last; j += kLanes<T>) pstoreu(tile + j, value(j));
    pstoreu(tile + last, pand(value(last), valid));
    from += step, tile += stride;
  };
  if (!shift_) {
    for (Index i = 0; i < rows.size; ++i) {
      convert_row([&](Index j) { return read_as<T, Source>(from + j * sizeof(Source)); });
    }
    return;
  }
  if (transposed_) {
    for (Index i = rows.first; i < rows.end(); ++i) {
      const P shift = pset1<P>(shift_[i]), scale = pset1<P>(scale_[i]),
              offset = pset1<P>(offset_[i]);
      convert_row([&](Index j) {
        return pmadd(read_shifted<T, Source>(from + j * sizeof(Source), shift), scale, offset);
      });
    }
    return;
  }
  const T *const shift = shift_ + features.first, *const offset = offset_ + features.first;
  const T* const scale = scale_ + features.first;
  const Index pitch = pitch_, wrap = period_ * pitch;
  for (Index i = 0, phase = rows.first % period_ * pitch; i < rows.size; ++i) {
    convert_row([&](Index j) {
      const P centred =
          read_shifted<T, Source>(from + j * sizeof(Source), ploadu<P>(shift + phase + j));
      return pmadd(centred, ploadu<P>(scale + j), ploadu<P>(offset + phase + j));
    });
    if ((phase += pitch) == wrap) phase = 0;
  }
}

// A row's statistics need all of it, whichever features are asked for.
template <class T>
void Loader<T>::load_prepared(Range rows, Range features, T* tile, Index stride,
                              LoadScratch& scratch) const {
  const Range all{0, samples_.features.size()};
  const Index height = std::clamp<Index>(kPreparedBytes / sizeof(T) / pitch_, 1, rows.size);
  char* const bytes = scratch.prepared.reserve(height * pitch_ * sizeof(T));
  T* const whole = reinterpret_cast<T*>(bytes);
  for (Index r = 0; r < rows.pieces(height); ++r) {
    const Range part = rows.piece(r, height);
    unprepared_->load(part, all, whole, pitch_, scratch);
    for (Index i = 0; i < part.size; ++i) prepare_row(whole + i * pitch_, all.size, *preparation_);
    convert_rows<T>(bytes + features.first * sizeof(T), pitch_ * sizeof(T), part, features,
                    tile + r * height * stride, stride);
  }
}

template <class T>
void Loader<T>::load(Range rows, Range features, T* tile, Index stride,
                     LoadScratch& scratch) const {
  if (preparation_) return load_prepared(rows, features, tile, stride, scratch);
  const Index reach = round_up(features.size, kLanes<T>) * samples_.item;
  const auto load_gathered = [&](Range part) {
    const Index step = reach % 1024 == 0 ? reach + kCacheLine : reach;
    char* const raw = scratch.gathered.reserve(part.size * step);
    gather(samples_, part, features, raw, step);
    (this->*convert_rows_)(raw, step, part, features, tile + (part.first - rows.first) * stride,
                           stride);
  };
  if (samples_.picks || !samples_.features.dense(samples_.item) ||
      samples_.features.run(features).size < features.size) {
    return load_gathered(rows);
  }
  samples_.rows.for_each_run(rows, [&](Range run) {
    const char* const first = samples_.at(run.first, features.first);
    const Index step = samples_.rows.step();
    // Reading whole packets would take the last few rows beyond the array.
    const Index room = samples_.end - first - reach;
    const Index safe = room < 0 ? 0 : (run.size - 1) * step <= room ? run.size : room / step + 1;
    (this->*convert_rows_)(first, step, {run.first, safe}, features,
                           tile + (run.first - rows.first) * stride, stride);
    if (safe < run.size) load_gathered({run.first + safe, run.size - safe});
  });
}

template class Loader<float>;
template class Loader<double>;

}  // namespace eigenwhite
