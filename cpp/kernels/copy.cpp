#include "kernels/copy.hpp"

#include <cstring>
#include <utility>

#include "kernels/simd.hpp"

namespace eigenwhite {
namespace {

constexpr Index kChunk = 16;  // bytes in the narrowest vector register
constexpr Index kShortLoop = 5;

// Interleaves the low (Half = 0) or high (Half = 1) halves of a and b.
template <int Half, class V, std::size_t... I>
EIGEN_ALWAYS_INLINE V interleave(V a, V b, std::index_sequence<I...>) {
  constexpr std::size_t n = sizeof...(I);
#ifdef __clang__
  return __builtin_shufflevector(a, b, (I / 2 + Half * n / 2 + I % 2 * n)...);
#else
  return __builtin_shuffle(a, b, V{(I / 2 + Half * n / 2 + I % 2 * n)...});
#endif
}

// Transposes an n x n square, n = kChunk / sizeof(Word), in log2(n) rounds of interleaving.
template <class Word>
EIGEN_ALWAYS_INLINE void transpose_square(const char* from, Index from_step, char* to,
                                          Index to_step) {
  constexpr Index n = kChunk / sizeof(Word);
  using Line = Vector<Word, n>;
  Line lines[n], mixed[n];
  unrolled<n>([&](auto i) { lines[i] = read<Line>(from + i * from_step); });
  unrolled<__builtin_ctz(n)>([&](auto) {
    unrolled<n / 2>([&](auto i) {
      mixed[2 * i] = interleave<0>(lines[i], lines[i + n / 2], std::make_index_sequence<n>{});
      mixed[2 * i + 1] = interleave<1>(lines[i], lines[i + n / 2], std::make_index_sequence<n>{});
    });
    unrolled<n>([&](auto i) { lines[i] = mixed[i]; });
  });
  unrolled<n>([&](auto i) { write(to + i * to_step, lines[i]); });
}

// The same for a square of whole packets. Rows that it lacks count as zero, and the first
// `columns`, at most Most, are written in order.
template <class T, Index Most = kLanes<T>>
EIGEN_ALWAYS_INLINE void transpose_packets(const char* from, Index from_step, char* to,
                                           Index to_step, Index rows = kLanes<T>,
                                           Index columns = Most) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"  // a packet's may_alias
  Eigen::internal::PacketBlock<Packet<T>, kLanes<T>> lines;
#pragma GCC diagnostic pop
  unrolled<kLanes<T>>([&](auto i) {
    lines.packet[i] = i < rows ? read<Packet<T>>(from + i * from_step) : Packet<T>{};
  });
  Eigen::internal::ptranspose(lines);
  unrolled<Most>([&](auto i) {
    if (i < columns) write(to + i * to_step, lines.packet[i]);
  });
}

// Copies at least Size bytes. The last move overlaps the one before it.
template <Index Size>
EIGEN_ALWAYS_INLINE void copy_bytes(const char* from, char* to, Index bytes) {
  for (Index j = 0; j < bytes - Size; j += Size) {
    std::memcpy(to + j, from + j, Size);
    asm("");  // or the compiler turns this short loop into a call
  }
  std::memcpy(to + bytes - Size, from + bytes - Size, Size);
}

template <Index Size>
void copy_rows(Block from, Block to, Index rows, Index bytes) {
  for (Index i = 0; i < rows; ++i, from.data += from.row_step, to.data += to.row_step) {
    copy_bytes<Size>(from.data, to.data, bytes);
  }
}

template <class Word>
EIGEN_ALWAYS_INLINE void copy_strided(const char* from, Index from_step, char* to, Index to_step,
                                      Index count) {
  // Values that are collected in a register take one store, which the loader can read at once.
  constexpr Index n = kChunk / sizeof(Word);
  for (; to_step == sizeof(Word) && count >= n; count -= n, to += kChunk) {
    Vector<Word, n> words{};
    unrolled<n>([&](auto i) { words[Index{i}] = read<Word>(from), from += from_step; });
    write(to, words);
  }
#pragma GCC unroll 4
  for (; count > 0; --count, from += from_step, to += to_step) write(to, read<Word>(from));
}

template <class Word>
void copy_words(Block from, Block to, Index rows, Index columns) {
  constexpr Index item = sizeof(Word), n = kChunk / item;
  if (from.column_step == item && to.column_step == item) {
    const Index bytes = columns * item;
    if (bytes >= 64) return copy_rows<64>(from, to, rows, bytes);
    if (bytes >= 16) return copy_rows<16>(from, to, rows, bytes);
    if (bytes >= 8) return copy_rows<8>(from, to, rows, bytes);
    return copy_rows<item>(from, to, rows, bytes);
  }
  // Let the inner loop follow the array's memory: the other block is a tile in cache.
  // A loop of a few steps costs more than the jumps that it saves.
  const bool rows_are_closer = std::abs(from.row_step) + std::abs(to.row_step) <
                               std::abs(from.column_step) + std::abs(to.column_step);
  if (std::min(rows, columns) < kShortLoop ? columns < rows : rows_are_closer) {
    std::swap(from.row_step, from.column_step);
    std::swap(to.row_step, to.column_step);
    std::swap(rows, columns);
  }
  const bool from_rows = from.column_step == item && to.row_step == item;
  const bool from_columns = from.row_step == item && to.column_step == item;
  const auto at = [](Block block, Index i, Index j) {
    return block.data + i * block.row_step + j * block.column_step;
  };
  if ((from_rows || from_columns) && rows >= n && columns >= n) {
    const Index from_step = from_rows ? from.row_step : from.column_step;
    const Index to_step = from_rows ? to.column_step : to.row_step;
    const auto by_squares = [&](Index side, auto transpose) {
      for (Index row = 0; row < rows; row += side) {
        for (Index column = 0; column < columns; column += side) {
          const Index i = std::min(row, rows - side), j = std::min(column, columns - side);
          transpose(at(from, i, j), from_step, at(to, i, j), to_step);
        }
      }
    };
    using T = std::conditional_t<item == 8, double, float>;
    if (item >= 4 && std::min(rows, columns) >= kLanes<T>) {
      return by_squares(kLanes<T>, [](auto... square) { transpose_packets<T>(square...); });
    }
    return by_squares(n, [](auto... square) { transpose_square<Word>(square...); });
  }
  for (Index i = 0; i < rows; ++i) {
    copy_strided<Word>(at(from, i, 0), from.column_step, at(to, i, 0), to.column_step, columns);
  }
}

// Calls move(array block, tile block, rows, columns) for each evenly strided part.
template <class Move>
void for_each_block(const Samples& samples, Range rows, Range features, char* tile, Index row_step,
                    Move move) {
  samples.features.for_each_run(features, [&](Range columns) {
    char* const first = samples.data + samples.features.offset(columns.first);
    char* const corner = tile + (columns.first - features.first) * samples.item;
    samples.rows.for_each_run(rows, [&](Range run) {
      move({first + samples.rows.offset(run.first), samples.rows.step(), samples.features.step()},
           {corner + (run.first - rows.first) * row_step, row_step, samples.item}, run.size,
           columns.size);
    });
  });
}

// Picked rows are found a batch at a time, and then copied one run of features at a time.
template <class Word>
void gather_picks(const Samples& samples, Range rows, Range features, char* tile, Index row_step) {
  constexpr Index kBatch = 32, item = sizeof(Word);
  const Index step = samples.features.step();
  const char* starts[kBatch];
  for (Index b = 0; b < rows.pieces(kBatch); ++b, tile += kBatch * row_step) {
    const Range batch = rows.piece(b, kBatch);
    for (Index i = 0; i < batch.size; ++i) starts[i] = samples.at(batch.first + i, 0);
    samples.features.for_each_run(features, [&](Range run) {
      const Index offset = samples.features.offset(run.first), bytes = run.size * item;
      const auto copy_each = [&](auto copy) {
        char* to = tile + (run.first - features.first) * item;
        for (Index i = 0; i < batch.size; ++i, to += row_step) copy(starts[i] + offset, to);
      };
      if (step == item && bytes >= 16) {
        copy_each([&](const char* from, char* to) { copy_bytes<16>(from, to, bytes); });
      } else if (step == item && bytes >= 4) {
        copy_each([&](const char* from, char* to) { copy_bytes<4>(from, to, bytes); });
      } else {
        copy_each([&](const char* from, char* to) {
          copy_strided<Word>(from, step, to, item, run.size);
        });
      }
    });
  }
}

template <class Visit>
void with_word(Index item, Visit visit) {
  if (item == 1) return visit(std::uint8_t{});
  if (item == 2) return visit(std::uint16_t{});
  if (item == 4) return visit(std::uint32_t{});
  return visit(std::uint64_t{});
}

}  // namespace

void copy_block(Block from, Block to, Index rows, Index columns, Index item) {
  with_word(item, [&](auto word) { copy_words<decltype(word)>(from, to, rows, columns); });
}

template <class T>
__attribute__((flatten)) void transpose_padded(const T* from, Index from_stride, Index rows,
                                               Index columns, T* to, Index to_stride) {
  constexpr Index n = kLanes<T>, item = sizeof(T);
  const auto square = [=](auto most, Index i, Index j, auto... extents) {
    transpose_packets<T, most>(reinterpret_cast<const char*>(from + i * from_stride + j),
                               from_stride * item, reinterpret_cast<char*>(to + j * to_stride + i),
                               to_stride * item, extents...);
  };
  const Index top = rows / n * n, left = columns / n * n, rest = columns - left;
  for (Index i = 0; left > 0 && i < top; i += n) {
    for (Index j = 0; j < left; j += n) square(Constant<n>{}, i, j);
  }
  // Half of the columns take half of the shuffles.
  if (rest > n / 2) {
    for (Index i = 0; i < top; i += n) square(Constant<n>{}, i, left, n, rest);
  } else if (rest > 0) {
    for (Index i = 0; i < top; i += n) square(Constant<n / 2>{}, i, left, n, rest);
  }
  if (top == rows) return;
  for (Index j = 0; j < left; j += n) square(Constant<n>{}, top, j, rows - top);
  if (rest > 0) square(Constant<n>{}, top, left, rows - top, rest);
}

template void transpose_padded(const float*, Index, Index, Index, float*, Index);
template void transpose_padded(const double*, Index, Index, Index, double*, Index);

void gather(const Samples& samples, Range rows, Range features, char* tile, Index row_step) {
  if (samples.picks) {
    return with_word(samples.item, [&](auto word) {
      gather_picks<decltype(word)>(samples, rows, features, tile, row_step);
    });
  }
  for_each_block(samples, rows, features, tile, row_step,
                 [&](Block array, Block part, Index height, Index width) {
                   copy_block(array, part, height, width, samples.item);
                 });
}

void spread(const Samples& samples, Range rows, Range features, char* tile, Index row_step) {
  for_each_block(samples, rows, features, tile, row_step,
                 [&](Block array, Block part, Index height, Index width) {
                   copy_block(part, array, height, width, samples.item);
                 });
}

}  // namespace eigenwhite
