#include "serve/stop_signals.h"

#include <semaphore.h>

#include <csignal>
#include <mutex>

namespace pliant::serve {
namespace {

// Posting to a semaphore is among the few things that a signal handler may do.
sem_t stop_requests;

void on_stop_signal(int) {
  std::signal(SIGTERM, SIG_DFL);
  std::signal(SIGINT, SIG_DFL);
  sem_post(&stop_requests);
}

}  // namespace

void catch_stop_signals() {
  static std::once_flag once;
  std::call_once(once, [] {
    sem_init(&stop_requests, 0, 0);
    std::signal(SIGTERM, on_stop_signal);
    std::signal(SIGINT, on_stop_signal);
  });
}

void wait_for_stop_signal() {
  catch_stop_signals();
  while (sem_wait(&stop_requests) != 0) {
  }
}

}  // namespace pliant::serve
