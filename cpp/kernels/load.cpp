#include "kernels/load.hpp"

#include <cmath>

#include "kernels/copy.hpp"

namespace eigenwhite {
namespace {

constexpr Index kPreparedBytes = 12 << 10, kUnflippedBytes = 6 << 10;
constexpr Index kLinesTogether = 4;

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

template <class T, class Source>
EIGEN_ALWAYS_INLINE Packet<T> read_mapped(const char* from) {
  return read_as<T, Source>(from);
}

template <class T, class Source>
EIGEN_ALWAYS_INLINE Packet<T> read_mapped(const char* from, Packet<T> shift, Packet<T> scale,
                                          Packet<T> offset) {
  return pmadd(read_shifted<T, Source>(from, shift), scale, offset);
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
  if (rows.size <= 0 || features.size <= 0) return;
  if (samples.columns) {
    rows_ = rows, strips_ = features.size;
    enter(&samples.columns[features.first]);
    quota_ = ceil_div(strips_ * ceil_div(rows.size * samples.item, kCacheLine), steps);
    return;
  }
  if (samples.picks || !samples.rows.even() || !samples.features.even()) return;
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
Loader<T>::Loader(const Operand& operand, const Loader* alike)
    : samples_(operand.samples),
      by_column_(samples_.column_major() && !operand.preparation),
      lines_(by_column_ ? samples_.transposed() : samples_),
      preparation_(operand.preparation),
      period_(operand.period) {
  if (preparation_) {
    unprepared_ = std::make_unique<Loader>(
        Operand{samples_, preparation_->shift, nullptr, preparation_->scale});
  }
  if (alike) {
    shift_ = alike->shift_, offset_ = alike->offset_, scale_ = alike->scale_;
  } else if (operand.shift || operand.scale) {
    set_terms(operand);
  }
}

template <class T>
typename Loader<T>::Converter Loader<T>::converter_for(Dtype dtype) {
  return with_source_type(
      dtype, [](auto source) { return &Loader::convert<typename decltype(source)::type>; });
}

template <class T>
void Loader<T>::set_terms(const Operand& operand) {
  using Given = Eigen::Map<const Eigen::ArrayXd>;
  using Term = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>;
  const Index d = operand.features(), width = round_up(d, kLanes<T>) + kLanes<T>;
  // Along a column the shifts repeat for one more packet, so that a packet can start at any.
  const bool turned = by_column_ && period_ > 1;
  pitch_ = turned ? period_ + kLanes<T> : width;
  const Index straight = period_ * width;
  T* const scale = terms_.reserve(width + 2 * straight + (turned ? 2 * d * pitch_ : 0));
  for (Index row = 0; row <= 2 * period_; ++row) {
    const Index given = operand.shift || row == 0 ? d : 0;
    std::fill(scale + row * width + given, scale + (row + 1) * width, T{0});
  }
  T* const shift = scale + width;
  T* const offset = shift + straight;
  if (operand.scale) {
    Term(scale, d) = Given(operand.scale, d).template cast<T>();
  } else {
    Term(scale, d) = 1;
  }
  for (Index row = 0; operand.shift && row < period_; ++row) {
    const Given exact(operand.shift + row * d, d);
    Term rounded(shift + row * width, d), rest(offset + row * width, d);
    rounded = exact.template cast<T>();
    rest = (rounded.template cast<double>() - exact).template cast<T>();
    if (operand.shift_low) rest -= Given(operand.shift_low + row * d, d).template cast<T>();
    if (operand.scale) rest *= Term(scale, d);
  }
  scale_ = scale, shift_ = shift, offset_ = offset;
  if (!turned) return;
  T* line = offset + straight;
  for (const T** term : {&shift_, &offset_}) {
    transpose_padded(std::exchange(*term, line), width, period_, d, line, pitch_);
    for (Index j = 0; j < d; ++j, line += pitch_) {
      for (Index i = period_; i < pitch_; ++i) line[i] = line[i - period_];
    }
  }
}

// Converts lines of contiguous values, reading up to a packet beyond the end of each.
template <class T>
template <class Source>
__attribute__((flatten)) void Loader<T>::convert(const char* from, Index step, Range lines,
                                                 Range span, T* tile, Index stride) const {
  using P = Packet<T>;
  constexpr Index kW = kLanes<T>;
  const Index last = (span.size - 1) / kW * kW;
  const P valid = first_lanes<T>(span.size - last);
  // `with_terms(j, use)` calls use(shift, scale, offset), or use(), for the packet at j.
  const auto convert_next = [&](Index count, auto with_terms) {
    const auto convert_packet = [&](Index j, auto finish) {
      with_terms(j, [&](auto... terms) {
        for (Index k = 0; k < count; ++k) {
          const P value = read_mapped<T, Source>(from + k * step + j * sizeof(Source), terms...);
          pstoreu(tile + k * stride + j, finish(value));
        }
      });
    };
    for (Index j = 0; j < last; j += kW) convert_packet(j, [](P value) { return value; });
    convert_packet(last, [&](P value) { return pand(value, valid); });
    from += count * step, tile += count * stride;
  };
  // Lines that share their terms go together, and short ones all at once.
  const auto convert_alike = [&](auto with_terms) {
    const Index groups = last * sizeof(Source) < kCacheLine ? 0 : lines.size / kLinesTogether;
    for (Index i = 0; i < groups; ++i) convert_next(kLinesTogether, with_terms);
    convert_next(lines.size - groups * kLinesTogether, with_terms);
  };
  const T *const shift = shift_, *const scale = scale_, *const offset = offset_;
  const Index pitch = pitch_, period = period_, first = span.first;
  const auto along_row = [=](Index row) {
    return [=](Index j, auto use) {
      use(ploadu<P>(shift + row + first + j), ploadu<P>(scale + first + j),
          ploadu<P>(offset + row + first + j));
    };
  };
  if (!shift) {
    convert_alike([](Index, auto use) { use(); });
  } else if (!by_column_ && period == 1) {
    convert_alike(along_row(0));
  } else if (!by_column_) {
    for (Index i = 0, phase = lines.first % period; i < lines.size; ++i) {
      convert_next(1, along_row(phase * pitch));
      if (++phase == period) phase = 0;
    }
  } else if (period == 1) {
    for (Index i = lines.first; i < lines.end(); ++i) {
      const T centre = shift[i], factor = scale[i], rest = offset[i];
      convert_next(
          1, [=](Index, auto use) { use(pset1<P>(centre), pset1<P>(factor), pset1<P>(rest)); });
    }
  } else {
    const Index start = first % period, advance = kW % period;
    for (Index i = lines.first; i < lines.end(); ++i) {
      const T factor = scale[i];
      Index phase = start;
      convert_next(1, [&](Index, auto use) {
        use(ploadu<P>(shift + i * pitch + phase), pset1<P>(factor),
            ploadu<P>(offset + i * pitch + phase));
        if ((phase += advance) >= period) phase -= period;
      });
    }
  }
}

// A row's statistics need all of it, whichever features are asked for.
template <class T>
void Loader<T>::load_prepared(Range rows, Range features, T* tile, Index stride,
                              LoadScratch& scratch) const {
  const Range all{0, samples_.features.size()};
  const Index pitch = round_up(all.size, kLanes<T>) + kLanes<T>;
  const Index height = std::clamp<Index>(kPreparedBytes / sizeof(T) / pitch, 1, rows.size);
  char* const bytes = scratch.prepared.reserve(height * pitch * sizeof(T));
  T* const whole = reinterpret_cast<T*>(bytes);
  for (Index r = 0; r < rows.pieces(height); ++r) {
    const Range part = rows.piece(r, height);
    unprepared_->load(part, all, whole, pitch, scratch);
    for (Index i = 0; i < part.size; ++i) prepare_row(whole + i * pitch, all.size, *preparation_);
    convert<T>(bytes + features.first * sizeof(T), pitch * sizeof(T), part, features,
               tile + r * height * stride, stride);
  }
}

template <class T>
void Loader<T>::load_columns(Range features, Range rows, T* tile, Index stride,
                             LoadScratch& scratch) const {
  const Index reach = round_up(rows.size, kLanes<T>);
  for (Index j = features.first; j < features.end(); ++j, tile += stride) {
    const Column& column = samples_.columns[j];
    const char* from = column.data + rows.first * column.item;
    if (rows.first + reach > samples_.rows.size()) {
      char* const copy = scratch.gathered.reserve(reach * column.item);
      from = static_cast<char*>(std::memcpy(copy, from, rows.size * column.item));
    }
    (this->*converter_for(column.dtype))(from, 0, {j, 1}, rows, tile, stride);
  }
}

template <class T>
void Loader<T>::load_lines(Range lines, Range span, T* tile, Index stride,
                           LoadScratch& scratch) const {
  if (preparation_) return load_prepared(lines, span, tile, stride, scratch);
  if (samples_.columns) return load_columns(lines, span, tile, stride, scratch);
  const Index reach = round_up(span.size, kLanes<T>) * lines_.item;
  const auto load_gathered = [&](Range part) {
    const Index step = reach % 1024 == 0 ? reach + kCacheLine : reach;
    char* const raw = scratch.gathered.reserve(part.size * step);
    gather(lines_, part, span, raw, step);
    (this->*convert_)(raw, step, part, span, tile + (part.first - lines.first) * stride, stride);
  };
  if (lines_.picks || !lines_.features.dense(lines_.item) ||
      lines_.features.run(span).size < span.size) {
    return load_gathered(lines);
  }
  lines_.rows.for_each_run(lines, [&](Range run) {
    const char* const first = lines_.at(run.first, span.first);
    const Index step = lines_.rows.step();
    // Reading whole packets would take the last few lines beyond the array.
    const Index room = lines_.end - first - reach;
    const Index safe = room < 0 ? 0 : (run.size - 1) * step <= room ? run.size : room / step + 1;
    (this->*convert_)(first, step, {run.first, safe}, span,
                      tile + (run.first - lines.first) * stride, stride);
    if (safe < run.size) load_gathered({run.first + safe, run.size - safe});
  });
}

// The lines become the tile's columns.
template <class T>
void Loader<T>::load_flipped(Range lines, Range span, T* tile, Index stride,
                             LoadScratch& scratch) const {
  const Index pitch = tile_stride<T>(span.size);
  const Index height = even_piece(lines.size, kUnflippedBytes / sizeof(T) / pitch, kLanes<T>);
  Buffer<char> bytes = std::move(scratch.unflipped);  // the unprepared loader may flip too
  T* const straight = reinterpret_cast<T*>(bytes.reserve(height * pitch * sizeof(T)));
  for (Index r = 0; r < lines.pieces(height); ++r) {
    const Range part = lines.piece(r, height);
    load_lines(part, span, straight, pitch, scratch);
    transpose_padded(straight, pitch, part.size, span.size, tile + r * height, stride);
  }
  scratch.unflipped = std::move(bytes);
}

template class Loader<float>;
template class Loader<double>;

}  // namespace eigenwhite
