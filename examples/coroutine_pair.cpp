// A publisher and a subscriber as coroutines. Start both, in either order:
//
//   example_coroutine_pair publish &
//   example_coroutine_pair subscribe

#include <fmt/core.h>
#include <sensing_ipc/sensing_ipc.hpp>

#include <cstring>
#include <exception>
#include <string_view>

namespace si = sensing_ipc;

constexpr int frames = 10;

asio::awaitable<void> publish(asio::any_io_executor executor) {
  const si::layout layout = si::image(si::pixel_format::gray8, 640, 480);
  si::publisher<si::host_memory> camera{executor, "front", layout, {.allow_lossless = true}};
  co_await camera.async_wait_for_subscribers(1);
  for (int shade = 1; shade <= frames; ++shade) {
    auto loan = co_await camera.async_loan();
    std::memset(loan.view().data(), shade, loan.view().size());
    camera.publish(std::move(loan));
  }
}

asio::awaitable<void> subscribe(asio::any_io_executor executor) {
  si::subscriber<si::host_memory> front{executor, "front", {.delivery = si::delivery::lossless}};
  for (int count = 0; count < frames; ++count) {
    const auto frame = co_await front.async_receive();  // Its slot returns when it goes.
    fmt::print("frame {} has shade {}\n", frame.sequence(), frame.view().plane().row(240)[320]);
  }
}

int main(int argc, char** argv) {
  const bool publishing = argc > 1 && std::string_view{argv[1]} == "publish";
  asio::io_context context;
  asio::co_spawn(context, (publishing ? publish : subscribe)(context.get_executor()),
                 [](const std::exception_ptr& failure) {
                   if (failure) std::rethrow_exception(failure);
                 });
  context.run();
}
