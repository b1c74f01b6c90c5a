#include "sensing_ipc/layout.hpp"

#include "support/sandbox.hpp"

using namespace sensing_ipc;
using namespace sensing_ipc::testing;

TEST_CASE("tight layouts have the sizes that ffmpeg gives raw video, at odd sizes too") {
  const auto size = [](std::string_view format) {
    return image(parse<pixel_format>(format), 5, 3).size_bytes();
  };
  CHECK(size("gray8") == 15);
  CHECK(size("Depth16") == 30);
  CHECK(size("depth32f") == 60);
  CHECK(size("bgr8") == 45);
  CHECK(size("rgba8") == 60);
  CHECK(size("NV12") == 27);
  CHECK(size("i420") == 27);
  CHECK(size("p010") == 54);
  CHECK(size("yuyv") == 36);
  CHECK(size("bayer_gbrg8") == 15);
  CHECK(size("bayer_rggb16") == 30);
  CHECK(mentions(failure_of([&] { return size("nv21"); }), "'nv21' is not one of gray8"));
}

TEST_CASE("planes are aligned, or lie where they are told to") {
  const layout aligned = image(pixel_format::i420, 70, 5, {.alignment = 64});
  CHECK(aligned.planes == std::array<placement, 3>{{{0, 128}, {640, 64}, {832, 64}}});
  const layout placed = image(pixel_format::nv12, 4, 2, {.planes = {{100, 8}, {0, 16}}});
  CHECK(placed.size_bytes() == 116);
  CHECK(to_string(placed) == "nv12 4x2 bt601 limited (offset 100, pitch 8) (offset 0, pitch 16)");
  CHECK(to_string(variable_tensor({9, 2, 3}, dtype::float16)) == "float16[<=9, 2, 3]");
  CHECK(tensor({9, 2, 3}, dtype::float16).size_bytes() == 108);
}

TEST_CASE("a layout that makes no sense is refused with the cause") {
  const auto nv12 = [](const image_options& options) {
    return failure_of([&] { return image(pixel_format::nv12, 8, 4, options); });
  };
  CHECK(mentions(nv12({.planes = {{0, 7}, {32, 8}}}), "a row takes 8"));
  CHECK(mentions(nv12({.planes = {{0, 8}, {31, 8}}}), "overlaps"));
  CHECK(mentions(nv12({.planes = {{0, 8}}}), "2 planes"));
  CHECK(mentions(nv12({.planes = {{0, 8}, {32, UINT64_MAX / 2}}}), "may span"));
  CHECK(mentions(nv12({.alignment = 48}), "power of two"));
  CHECK(mentions(failure_of([] { return image(pixel_format::gray8, 0, 4); }), "width and height"));
  CHECK(mentions(failure_of([] { return image(pixel_format::gray16, 2, 2, {.planes = {{0, 5}}}); }),
                 "whole samples"));
  CHECK(mentions(failure_of([] { return tensor({1ULL << 32, 1ULL << 32}, dtype::uint8); }),
                 "may span"));
  CHECK(mentions(failure_of([] { return tensor({1, 1, 1, 1, 1, 1, 1, 1, 1}, dtype::uint8); }),
                 "dimensions"));
}
