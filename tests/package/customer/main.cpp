#include <chrono>
#include <cstddef>
#include <sensing_ipc/sensing_ipc.hpp>
#include <utility>

namespace si = sensing_ipc;
using namespace std::chrono_literals;

int main() {
  si::publisher<si::host_memory> publisher{"./socket", si::image(si::pixel_format::gray8, 4, 2)};
  auto loan = publisher.loan(10s);
  *loan.view().data() = std::byte{42};
  publisher.publish(std::move(loan));

  si::subscriber<si::host_memory> subscriber{"./socket"};
  const auto frame = subscriber.receive(10s);
  return *frame.view().data() == std::byte{42} ? 0 : 1;
}
