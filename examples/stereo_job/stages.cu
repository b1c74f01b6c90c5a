#include <stdexcept>

#include "stages.hpp"

namespace si = sensing_ipc;

namespace stereo {
namespace {

using input = si::basic_plane<const std::byte>;

// Each kernel has a block for each row, and a thread for each column.

__global__ void match_blocks(input left, input right, si::basic_plane<std::byte> disparity) {
  const int x = static_cast<int>(threadIdx.x);
  const int y = static_cast<int>(blockIdx.x);
  const auto at = [](input image, int column, int row) {
    return image.row(min(max(row, 0), gridDim.x - 1))[min(max(column, 0), blockDim.x - 1)];
  };
  unsigned best = ~0U;
  for (int shift = 0; shift < static_cast<int>(disparities); ++shift) {
    unsigned cost = 0;
    for (int i = 0; i < 25; ++i) {
      const int column = x + (i % 5) - 2;
      const int row = y + (i / 5) - 2;
      cost += abs(at(left, column, row) - at(right, column - shift, row));
    }
    best = min(best, (cost * disparities) + shift);
  }
  disparity.row(y)[x] = best % disparities;
}

__global__ void count_disparities(input disparity, std::uint32_t* counts, std::uint32_t* sum) {
  const unsigned shift = disparity.row(blockIdx.x)[threadIdx.x];
  atomicAdd(&counts[shift], 1);
  atomicAdd(sum, shift);
}

void check_launch() {
  const cudaError_t result = cudaGetLastError();
  if (result != cudaSuccess) throw std::runtime_error{cudaGetErrorString(result)};
}

}  // namespace

void match(si::const_view<si::cuda_memory> left, si::const_view<si::cuda_memory> right,
           si::view<si::cuda_memory> disparity, si::cuda_stream stream) {
  const si::layout& size = left.layout();
  match_blocks<<<size.height, size.width, 0, stream>>>(left.plane(), right.plane(),
                                                       disparity.plane());
  check_launch();
}

void summarise(si::const_view<si::cuda_memory> disparity, std::uint32_t* counts, std::uint32_t* sum,
               si::cuda_stream stream) {
  const si::layout& size = disparity.layout();
  count_disparities<<<size.height, size.width, 0, stream>>>(disparity.plane(), counts, sum);
  check_launch();
}

}  // namespace stereo
