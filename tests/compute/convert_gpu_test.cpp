#include <doctest/doctest.h>

#include <future>

#include "device_array.hpp"
#include "images.hpp"
#include "refusal.hpp"
#include "sensing_ipc/compute/convert.hpp"

using namespace sensing_ipc;
using namespace sensing_ipc::testing;

namespace {

void check_equals_cpu(const host_array& source, const layout& to, const convert_options& options) {
  host_array expected{to};
  const device_array input{source.bytes};
  const device_array output{expected.bytes};
  convert(source.view(), expected.view(), options);
  convert(const_view<any_memory>{memory_kind::cuda, source.shape, input.data()},
          view<cuda_memory>{to, output.data()}, options);
  INFO(to_string(source.shape) << " to " << to_string(to));
  REQUIRE(output.download() == expected.bytes);
}

}  // namespace

TEST_CASE("the GPU converts to the CPU's bits") {
  std::mt19937 random{4};
  for (const pixel_format format : source_formats()) {
    for (int round = 0; round < 100; ++round) {
      const random_conversion job{format, random};
      check_equals_cpu({job.from, random}, job.to, job.options);
    }
    const host_array source{image(format, 643, 363, {.alignment = 8}), random};
    for (const pixel_format to : destination_formats) {
      check_equals_cpu(source, image(to, 643, 363, {.alignment = 16}), {});
      for (const std::uint32_t x : {40, 42}) {
        check_equals_cpu(source, image(to, 600, 300), {.crop = rectangle{x, 62, 600, 300}});
      }
    }
  }
}

TEST_CASE("a conversion may be a thread's first use of CUDA") {
  const layout shape = image(pixel_format::gray8, 2, 1);
  const device_array source{std::vector<std::uint8_t>{1, 2}};
  const device_array output{std::vector<std::uint8_t>(2)};
  std::async(std::launch::async, [&] {
    convert(const_view<cuda_memory>{shape, source.data()}, view<cuda_memory>{shape, output.data()},
            {}, nullptr);
  }).get();
  CHECK(output.download() == source.download());
}

TEST_CASE("host memory that is passed off as CUDA memory is refused, and the GPU stays usable") {
  host_array source{image(pixel_format::rgb8, 8, 8)};
  const device_array output{source.bytes};
  const auto from_host = [&] {
    convert(const_view<cuda_memory>{source.shape, source.bytes.data()},
            view<cuda_memory>{source.shape, output.data()}, {}, nullptr);
  };
  check_refusal("the source is not in memory", from_host, errc::memory_mismatch);
  check_equals_cpu(source, source.shape, {});
}
