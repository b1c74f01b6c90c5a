// A stereo pair goes through three GPU stages to one packed result. The two cameras are played by
// this program too: they see a textured wall, which moves closer with each frame.

#include <fmt/core.h>

#include <algorithm>
#include <sensing_ipc/compute/convert.hpp>
#include <sensing_ipc/compute/device_context.hpp>
#include <sensing_ipc/sensing_ipc.hpp>

#include "stages.hpp"

namespace si = sensing_ipc;

namespace {

const si::layout picture = si::image(si::pixel_format::nv12, 1280, 720);
const si::layout half = si::image(si::pixel_format::gray8, 640, 360);

void capture(si::publisher<si::host_memory>& camera, unsigned shift) {
  auto loan = camera.loan();
  const auto luma = loan.view().plane(0);
  for (unsigned y = 0; y < picture.height; ++y) {
    for (unsigned x = 0; x < picture.width; ++x) {
      const unsigned place = (x + shift) + (4099 * y);
      luma.row(y)[x] = static_cast<std::uint8_t>((place * place * 2654435761U) >> 24U);
    }
  }
  camera.publish(std::move(loan));
}

void measure_depth(si::job& job) {
  const auto left = job.scratch(half);
  const auto right = job.scratch(half);
  si::convert(job.input(0), left, {}, job.stream(0));
  si::convert(job.input(1), right, {}, job.stream(1));
  job.wait(0, 1);

  const auto disparity = job.scratch(half);
  stereo::match(left, right, disparity, job.stream());

  auto* counts = job.result<std::uint32_t>(stereo::disparities);
  auto* sum = job.result<std::uint32_t>();
  stereo::summarise(disparity, counts, sum, job.stream());
}

asio::awaitable<void> run() {
  const auto executor = co_await asio::this_coro::executor;
  si::device_context context{executor, {.streams = 2, .inputs = {picture, picture}}};
  si::publisher<si::host_memory> left_camera{executor, "stereo-left", picture};
  si::publisher<si::host_memory> right_camera{executor, "stereo-right", picture};
  si::subscriber<si::cuda_memory> left{executor, "stereo-left"};
  si::subscriber<si::cuda_memory> right{executor, "stereo-right"};

  for (unsigned truth = 4; truth <= 20; truth += 4) {
    capture(left_camera, 0);
    capture(right_camera, 2 * truth);
    auto left_frame = co_await left.async_receive();
    auto right_frame = co_await right.async_receive();

    const si::job_result result = co_await context.async_run(
        std::tuple{std::move(left_frame), std::move(right_frame)}, measure_depth);

    const auto counts = result.get<std::uint32_t>(0);
    const auto commonest = std::ranges::max_element(counts) - counts.begin();
    const si::job_receipt& receipt = result.receipt();
    fmt::print("disparity {} (mean {:.1f}): {} bytes shared, {} downloaded, {} allocations\n",
               commonest, 1.0 * result.get<std::uint32_t>(1)[0] / (half.width * half.height),
               receipt.shared, receipt.downloaded, receipt.allocations);
    if (commonest != truth) throw std::runtime_error{"the wall is elsewhere"};
  }
}

}  // namespace

int main() try {
  asio::io_context io;
  asio::co_spawn(io, run(), [](const std::exception_ptr& failure) {
    if (failure) std::rethrow_exception(failure);
  });
  io.run();
} catch (const si::error& failure) {
  fmt::print(stderr, "{}\n", failure.what());
  return failure.code() == si::errc::cuda_unavailable ? 77 : 1;  // 77 says "skipped" to CTest.
}
