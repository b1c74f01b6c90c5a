#include "kernels.hpp"

namespace si = sensing_ipc;

namespace {

// A block for each row.

__global__ void paint_rows(si::basic_plane<std::byte> plane, std::uint8_t shade) {
  for (auto x = threadIdx.x; x < plane.row_bytes; x += blockDim.x) plane.row(blockIdx.x)[x] = shade;
}

__global__ void add_up_rows(si::basic_plane<const std::byte> plane, unsigned long long* total) {
  unsigned long long sum = 0;
  for (auto x = threadIdx.x; x < plane.row_bytes; x += blockDim.x) sum += plane.row(blockIdx.x)[x];
  atomicAdd(total, sum);
}

}  // namespace

void paint(const si::view<si::cuda_memory>& image, std::uint8_t shade, si::cuda_stream stream) {
  paint_rows<<<image.rows(), 128, 0, stream>>>(image.plane(), shade);
}

void add_up(const si::const_view<si::cuda_memory>& image, unsigned long long* total,
            si::cuda_stream stream) {
  add_up_rows<<<image.rows(), 128, 0, stream>>>(image.plane(), total);
}
