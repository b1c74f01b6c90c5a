#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "commands/commands.hpp"
#include "commands/subscribing.hpp"
#include "support/standard_io.hpp"

namespace sensing_ipc::tools {
namespace {

struct cat_arguments {
  subscribing_arguments subscribing;
  std::uint64_t frames = UINT64_MAX;
};

// Only a padded frame is copied.
std::span<const std::byte> packed_bytes(const const_view<host_memory>& pixels,
                                        std::vector<std::byte>& scratch) {
  const layout packed = pixels.layout().packed();
  if (pixels.layout() == packed) return {pixels.data(), pixels.size()};
  scratch.resize(packed.size_bytes());
  copy(pixels, view<host_memory>{packed, scratch.data()});
  return scratch;
}

void write_frames(const cat_arguments& given) {
  prepare_for_frames(STDOUT_FILENO, "standard output is a terminal. Redirect it or pipe it");
  subscriber<host_memory> source{given.subscribing.stream, given.subscribing.options};
  std::optional<layout> announced;
  std::vector<std::byte> scratch;
  std::uint64_t frames = 0;
  std::uint64_t bytes = 0;
  std::uint64_t dropped = 0;
  for (; frames < given.frames; ++frames) {
    const auto next = await_frame(source, given.subscribing.timeout);
    if (!next) break;
    if (const layout packed = next->layout().packed(); packed != announced) {
      say("frames from byte {} on are {}", bytes, to_string(announced.emplace(packed)));
    }
    const auto content = packed_bytes(next->view(), scratch);
    if (!write_output(content)) break;
    bytes += content.size();
    dropped += next->dropped();
  }
  say("wrote {} frames and dropped {}{}", frames, dropped,
      dropped > 0 ? ". To get every frame, use --delivery lossless" : "");
}

}  // namespace

void define_cat(CLI::App& app) {
  const auto given = std::make_shared<cat_arguments>();
  given->subscribing.add_to(app);
  add_number(app, "--frames", given->frames, 1, countless, "Stop after this many");
  app.callback([given] { write_frames(*given); });
}

}  // namespace sensing_ipc::tools
