// A thread pool that sleeps when idle and survives fork.
#pragma once

#include <functional>

#include "runtime/index.hpp"

namespace eigenwhite {

// The count that was set, else OMP_NUM_THREADS, else the CPUs that this process may use.
int num_threads();
int default_num_threads();
// Zero restores the default.
void set_num_threads(int count);
// How many CPUs' time a container allows, with zero for no limit. It caps the default.
void set_cpu_quota(int count);
// Caps that count for the calling thread alone, with zero for no cap. Returns the earlier cap.
int limit_this_thread(int count);

// While one lives, and if `wanted`, the calling thread's kernels use no helpers.
class OneThread {
 public:
  explicit OneThread(bool wanted) : outer_(limit_this_thread(1)) {
    if (!wanted) limit_this_thread(outer_);
  }
  ~OneThread() { limit_this_thread(outer_); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;

 private:
  const int outer_;
};

// How many threads repay their wake-up on a job of about this many CPU cycles.
int workers_for(double cycles);
// The same, but a shorter job gets a helper if it follows another so soon that one stays awake.
// The count then depends on timing, so the result must not depend on the count.
int eager_workers_for(double cycles);

// Calls body(task, worker) for each task in [0, tasks), with worker in [0, workers). Which worker
// gets a task varies, so results must depend on the task alone. The caller takes part, and does
// everything itself while another caller has the pool. The first exception is rethrown.
void parallel_for(Index tasks, int workers, const std::function<void(Index, int)>& body);

// The same, but the workers start far apart, so they don't queue to fault in the same new pages.
void spread_for(Index tasks, int workers, const std::function<void(Index, int)>& body);

// Lets a long task be interrupted: throws if its job was cancelled or the poll below throws.
void checkpoint();

// While one lives, its thread calls `poll` from checkpoints, about ten times a second.
class InterruptScope {
 public:
  explicit InterruptScope(void (*poll)());
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  void (*outer_)();
};

}  // namespace eigenwhite
