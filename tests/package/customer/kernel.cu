#include <sensing_ipc/view.hpp>

__global__ void clear_first_byte(std::byte* data) { *data = std::byte{0}; }

void clear_first_byte_of(const sensing_ipc::view<sensing_ipc::cuda_memory>& frame) {
  clear_first_byte<<<1, 1>>>(frame.data());
}
