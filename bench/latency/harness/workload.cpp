#include "harness/workload.hpp"

#include <stdexcept>
#include <string>

#include "gpu/work.hpp"

namespace bench {
namespace {

// Calls `visit(index, word)` for each word that the workload's frames hold.
template <class Visit>
void each_word(const workload& load, std::uint64_t number, Visit visit) {
  if (load.content == content::none) return;
  const std::size_t words = load.bytes / 8;
  visit(0, number);
  if (load.content != content::ends) {
    for (std::size_t i = 1; i < words - 1; ++i) visit(i, pattern(number, i, words));
  }
  visit(words - 1, number);
}

class host_painter final : public painter {
 public:
  explicit host_painter(const workload& load) : load_{load} {}

  void paint(std::uint64_t number, std::byte* frame) override {
    auto* words = reinterpret_cast<std::uint64_t*>(frame);
    each_word(load_, number, [&](std::size_t index, std::uint64_t word) { words[index] = word; });
  }

 private:
  workload load_;
};

class host_inspector final : public inspector {
 public:
  explicit host_inspector(const workload& load) : load_{load} {}

  void verify(std::uint64_t number, const std::byte* frame) override {
    const auto* words = reinterpret_cast<const std::uint64_t*>(frame);
    std::uint64_t wrong = 0;
    each_word(load_, number,
              [&](std::size_t index, std::uint64_t word) { wrong |= words[index] ^ word; });
    if (wrong != 0) throw std::runtime_error{"frame " + std::to_string(number) + " is wrong"};
  }

 private:
  workload load_;
};

}  // namespace

std::unique_ptr<painter> make_painter(const workload& load) {
  if constexpr (gpu::built) {
    if (load.made_on_gpu()) return gpu::make_painter(load);
  }
  return std::make_unique<host_painter>(load);
}

std::unique_ptr<inspector> make_inspector(const workload& load) {
  if constexpr (gpu::built) {
    if (load.on_gpu()) return gpu::make_inspector(load);
  }
  return std::make_unique<host_inspector>(load);
}

}  // namespace bench
