// Carries out vpdpbusd and vpdpwssd for a CPU that lacks them, when it traps on one.
#include <signal.h>
#include <ucontext.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <initializer_list>

namespace {

// Offsets in the XSAVE area: of the registers' low halves, of which parts are in use, and of the
// high halves.
constexpr int kLow = 160, kInUse = 512, kHigh = 576;
constexpr int kBytes = 0x50, kWords = 0x52;

struct Count {
  std::atomic<long> value{0};
  ~Count() { std::fprintf(stderr, "%ld AVX-VNNI instructions were emulated.\n", value.load()); }
} count;

template <class First, class Second>
void multiply_add(std::uint8_t* state, int target, int first, int second) {
  for (const int half : {kLow, kHigh}) {
    First a[16 / sizeof(First)];
    Second b[16 / sizeof(First)];
    std::uint32_t sums[4];
    std::memcpy(a, state + half + 16 * first, 16);
    std::memcpy(b, state + half + 16 * second, 16);
    std::memcpy(sums, state + half + 16 * target, 16);
    for (unsigned i = 0; i < 16 / sizeof(First); ++i) sums[i * sizeof(First) / 4] += a[i] * b[i];
    std::memcpy(state + half + 16 * target, sums, 16);
  }
}

void emulate(int, siginfo_t*, void* context) {
  mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
  const auto* const code = reinterpret_cast<const std::uint8_t*>(machine.gregs[REG_RIP]);
  // VEX.256.66.0F38.W0, on three registers.
  if (code[0] != 0xc4 || (code[1] & 0x1f) != 2 || (code[2] & 0x87) != 5 || code[4] < 0xc0 ||
      (code[3] != kBytes && code[3] != kWords)) {
    signal(SIGILL, SIG_DFL);
    return;
  }
  auto* const state = reinterpret_cast<std::uint8_t*>(machine.fpregs);
  if (!(state[kInUse] & 4)) std::memset(state + kHigh, 0, 256);
  state[kInUse] |= 4;
  const int target = (code[4] >> 3 & 7) | (~code[1] >> 4 & 8), first = ~code[2] >> 3 & 15;
  const int second = (code[4] & 7) | (~code[1] >> 2 & 8);
  (code[3] == kBytes ? multiply_add<std::uint8_t, std::int8_t>
                     : multiply_add<std::int16_t, std::int16_t>)(state, target, first, second);
  machine.gregs[REG_RIP] += 5;
  ++count.value;
}

const int installed = [] {
  struct sigaction action{};
  action.sa_sigaction = emulate, action.sa_flags = SA_SIGINFO;
  return sigaction(SIGILL, &action, nullptr);
}();

}  // namespace
