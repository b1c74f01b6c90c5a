#include "gpu/work.hpp"
#include "sensing_ipc/compute/convert.hpp"

namespace bench::gpu {

void to_rgba(const std::byte* from, std::byte* to) {
  static const si::layout nv12 = si::image(si::pixel_format::nv12, 1920, 1080);
  static const si::layout rgba = si::image(si::pixel_format::rgba8, 1920, 1080);
  si::convert(si::const_view<si::cuda_memory>{nv12, from}, si::view<si::cuda_memory>{rgba, to}, {},
              stream());
}

}  // namespace bench::gpu
