#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <source_location>
#include <span>

namespace sensing_ipc::testing {

/// A fuzzer's bytes, and zeros once they run out.
class input {
 public:
  explicit input(std::span<const std::byte> bytes) : rest_{bytes} {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }

  void fill(std::span<std::byte> target) {
    const std::size_t count = std::min(target.size(), rest_.size());
    std::fill(std::copy_n(rest_.begin(), count, target.begin()), target.end(), std::byte{});
    rest_ = rest_.subspan(count);
  }

  template <class Value>
  Value take() {
    Value value;
    fill(std::as_writable_bytes(std::span{&value, 1}));
    return value;
  }

  std::uint32_t below(std::uint32_t bound) { return take<std::uint8_t>() % bound; }

  /// Mostly close to `sensible`, and otherwise anything.
  std::uint64_t around(std::uint64_t sensible) {
    return below(8) == 7 ? take<std::uint64_t>() : sensible + take<std::int8_t>() / 16;
  }

 private:
  std::span<const std::byte> rest_;
};

inline void require(bool holds, std::source_location at = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u does not hold\n", at.file_name(), at.line());
  std::abort();
}

/// Each target defines this.
void fuzz(input from);

}  // namespace sensing_ipc::testing

// NOLINTNEXTLINE(misc-definitions-in-headers): a target is one file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  sensing_ipc::testing::fuzz(sensing_ipc::testing::input{std::as_bytes(std::span{data, size})});
  return 0;
}
