// A camera SDK's thread publishes, and never waits, while an event loop serves the subscribers.
//
//   example_capture_thread &
//   example_poll_loop

#include <fmt/core.h>
#include <sensing_ipc/sensing_ipc.hpp>

#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

namespace si = sensing_ipc;
using camera_stream = si::publisher<si::host_memory>;

// Plays an SDK that hands out its own buffer, with padded rows, 100 times a second.
void capture(camera_stream& camera) {
  constexpr std::size_t pitch = 768;
  const si::layout layout = camera.layout();
  std::vector<std::uint8_t> buffer;
  camera.wait_for_subscribers(1);
  auto shutter = std::chrono::steady_clock::now();
  for (std::uint8_t shade = 1; shade <= 30; ++shade) {
    std::this_thread::sleep_until(shutter += std::chrono::milliseconds{10});
    buffer.assign(pitch * layout.height, shade);

    if (auto loan = camera.try_loan()) {
      const si::const_view<si::host_memory> planes{layout, {{buffer.data(), pitch}}};
      // The ticket says when the buffer is the SDK's again. In host memory that is at once.
      camera.publish_copy(std::move(*loan), planes, nullptr, {.capture_time = shutter}).wait();
    } else {
      camera.report_lost();
    }
  }
  camera.close();
}

int main() {
  asio::io_context context;
  const auto log = [](const si::event& news) { fmt::print("{}\n", news.message); };
  camera_stream camera{context.get_executor(),
                       "front",
                       si::image(si::pixel_format::gray8, 640, 480),
                       {.on_event = log}};
  const std::jthread sdk{[&] { capture(camera); }};
  context.run();  // Until the stream is closed.
}
