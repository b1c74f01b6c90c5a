#pragma once

// What `cat` and `check` share.

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include "sensing_ipc/subscriber.hpp"
#include "support/program.hpp"

namespace sensing_ipc::tools {

struct subscribing_arguments {
  std::string stream;
  subscriber_options options{.max_held = 2, .reconnect = false};
  double timeout = 0;

  void add_to(CLI::App& app) {
    app.add_option("STREAM", stream, "A name, or the path of a socket")->required();
    add_enum(app, "--delivery", options.delivery, "latest, queue or lossless");
    add_number(app, "--depth", options.depth, 1, limits::depth, "Of queue and lossless")
        ->capture_default_str();
    app.add_flag("--reconnect", options.reconnect, "Follow the publisher across restarts");
    add_number(app, "--timeout", timeout, 0, 1e9, "Fail after this many seconds without a frame");
  }
};

/// The next frame, or nothing if the stream has ended or a stop is requested.
template <class Memory>
std::optional<frame<Memory>> await_frame(subscriber<Memory>& source, double timeout) {
  const auto start = detail::clock::now();
  for (bool told = false; !stop_requested;) {
    try {
      if (auto next = source.try_receive_for(stop_latency)) return next;
    } catch (const error& failure) {
      if (failure.code() == errc::end_of_stream) break;
      throw;
    }
    const double waited = std::chrono::duration<double>{detail::clock::now() - start}.count();
    const std::string awaited = fmt::format("waiting for a frame at {} (the publisher is {})",
                                            source.path(), to_string(source.state()));
    if (timeout > 0 && waited >= timeout) throw std::runtime_error{"timed out " + awaited};
    if (waited >= 2 && !std::exchange(told, true)) say("{}", awaited);
  }
  return std::nullopt;
}

}  // namespace sensing_ipc::tools
