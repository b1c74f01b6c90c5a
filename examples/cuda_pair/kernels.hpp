#pragma once

// nvcc cannot compile Asio, so kernels live in a file of their own. Views cross that border.

#include <sensing_ipc/view.hpp>

/// Queues a kernel that sets every pixel of a gray8 image.
void paint(const sensing_ipc::view<sensing_ipc::cuda_memory>& image, std::uint8_t shade,
           sensing_ipc::cuda_stream stream);

/// Queues a kernel that adds every pixel of one to `*total`, in device memory.
void add_up(const sensing_ipc::const_view<sensing_ipc::cuda_memory>& image,
            unsigned long long* total, sensing_ipc::cuda_stream stream);
