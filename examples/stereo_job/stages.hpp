#pragma once

#include <cstdint>

#include "sensing_ipc/view.hpp"

namespace stereo {

inline constexpr unsigned disparities = 32;

/// For each pixel of `left`, how far left of it the same 5x5 block lies in `right`.
void match(sensing_ipc::const_view<sensing_ipc::cuda_memory> left,
           sensing_ipc::const_view<sensing_ipc::cuda_memory> right,
           sensing_ipc::view<sensing_ipc::cuda_memory> disparity, sensing_ipc::cuda_stream stream);

/// Adds each pixel to one of `disparities` counts, and to `sum`.
void summarise(sensing_ipc::const_view<sensing_ipc::cuda_memory> disparity, std::uint32_t* counts,
               std::uint32_t* sum, sensing_ipc::cuda_stream stream);

}  // namespace stereo
