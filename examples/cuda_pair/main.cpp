// A kernel paints each frame in one process, and a kernel reads it in another. No pixel is copied,
// and neither loop synchronizes with the GPU. Start both, in either order:
//
//   example_cuda_pair publish &
//   example_cuda_pair subscribe

#include <cuda_runtime.h>
#include <fmt/core.h>
#include <sensing_ipc/sensing_ipc.hpp>

#include <stdexcept>
#include <string_view>

#include "kernels.hpp"

namespace si = sensing_ipc;

constexpr int frames = 100;

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error{cudaGetErrorString(result)};
}

void publish(cudaStream_t stream) {
  const si::layout layout = si::image(si::pixel_format::gray8, 1920, 1080);
  si::publisher<si::cuda_memory> camera{"front", layout, {.allow_lossless = true}};
  camera.wait_for_subscribers(1);
  for (std::uint8_t shade = 1; shade <= frames; ++shade) {
    auto loan = camera.loan();
    paint(loan.view(stream), shade, stream);
    check(cudaGetLastError());
    camera.publish(std::move(loan));  // Subscribers get it when the kernel is done.
  }
}

void subscribe(cudaStream_t stream) {
  unsigned long long* total = nullptr;
  check(cudaMalloc(&total, sizeof *total));
  check(cudaMemsetAsync(total, 0, sizeof *total, stream));

  si::subscriber<si::cuda_memory> front{"front", {.delivery = si::delivery::lossless}};
  for (int count = 0; count < frames; ++count) {
    const auto frame = front.receive();
    add_up(frame.view(stream), total, stream);  // The slot returns when the kernel is done.
    check(cudaGetLastError());
  }

  unsigned long long sum = 0;
  check(cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost));
  check(cudaFree(total));
  fmt::print("the pixels of {} frames add up to {}\n", frames, sum);
}

int main(int argc, char** argv) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  (argc > 1 && std::string_view{argv[1]} == "publish" ? publish : subscribe)(stream);
  check(cudaStreamDestroy(stream));
}
