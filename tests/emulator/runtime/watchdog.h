// Stops a launch that has used up its processor time. The first signal asks the kernel to stop at its next call
// into the runtime; a kernel that is still running at the second makes no such calls, and is safe to abandon.
#pragma once

#include <sys/syscall.h>

#include <ctime>

#include "scheduler.h"

inline volatile sig_atomic_t fibers_running;

class Watchdog {
 public:
  explicit Watchdog(double seconds) {
    static const int signal = install_handler();
    out_of_time = 0;
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = signal;
    event._sigev_un._tid = syscall(SYS_gettid);
    armed_ = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_) == 0;
    const itimerspec times{{0, kGraceNanoseconds}, {time_t(seconds), long((seconds - time_t(seconds)) * 1e9)}};
    if (armed_) timer_settime(timer_, 0, &times, nullptr);
  }

  ~Watchdog() {
    if (armed_) timer_delete(timer_);
  }

 private:
  static constexpr long kGraceNanoseconds = 100'000'000;

  static void on_expiry(int) {
    if (fibers_running) stop_if_out_of_time();
    out_of_time = 1;
  }

  static int install_handler() {
    struct sigaction action{};
    action.sa_handler = on_expiry;
    action.sa_flags = SA_NODEFER | SA_RESTART;  // The handler may never return, and must not leave the signal blocked.
    const int signal = SIGRTMIN + 5;
    sigaction(signal, &action, nullptr);
    return signal;
  }

  timer_t timer_;
  bool armed_;
};
