// A subscriber with no executor: one descriptor in a plain poll loop, as Qt or GLib would hold it.
// It follows its publisher across crashes, and ends when that closes the stream.
//
//   example_poll_loop [STREAM]

#include <fmt/core.h>
#include <poll.h>
#include <sensing_ipc/sensing_ipc.hpp>

namespace si = sensing_ipc;

int main(int argc, char** argv) {
  si::subscriber<si::host_memory> front{argc > 1 ? argv[1] : "front"};
  pollfd watched{.fd = front.fd(), .events = POLLIN, .revents = 0};

  for (auto state = si::stream_state::absent; state != si::stream_state::ended;) {
    ::poll(&watched, 1, -1);
    const si::stream_state now = front.state();
    while (const auto frame = front.try_receive()) {
      fmt::print("frame {} has shade {}, and came {} us after it was published\n",
                 frame->sequence(), frame->view().plane().row(0)[0], frame->age().count() / 1000);
    }
    if (now != state) fmt::print("the publisher is {}\n", to_string(now));
    state = now;
  }
}
