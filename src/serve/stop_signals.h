#pragma once

namespace pliant::serve {

/// Returns at the next SIGTERM or SIGINT. From then on, another one ends the process at once.
/// Outside this call the two signals do what they always do, unless `catch_stop_signals` came first.
void wait_for_stop_signal();

/// Keeps a stop signal for `wait_for_stop_signal`. Call it before telling anybody that the server is ready.
void catch_stop_signals();

}  // namespace pliant::serve
