#pragma once

#include <atomic>
#include <cfenv>

namespace eigenwhite {

// Sets `flag` if this thread's arithmetic underflows while the watch lives.
class UnderflowWatch {
 public:
  explicit UnderflowWatch(std::atomic<bool>& flag) : flag_(flag) {
    if (std::fetestexcept(FE_UNDERFLOW)) std::feclearexcept(FE_UNDERFLOW);
  }
  ~UnderflowWatch() {
    if (std::fetestexcept(FE_UNDERFLOW)) flag_ = true;
  }

 private:
  std::atomic<bool>& flag_;
};

}  // namespace eigenwhite
