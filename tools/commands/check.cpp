#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>

#include "commands/commands.hpp"
#include "commands/subscribing.hpp"
#include "pattern/pattern.hpp"
#include "support/frame_reader.hpp"
#include "support/standard_io.hpp"

namespace sensing_ipc::tools {
namespace {

struct check_arguments {
  subscribing_arguments subscribing;
  std::uint64_t frames = 100;
};

// Counts each whole microsecond, so that a run of days stays small.
class latencies {
 public:
  void add(std::chrono::nanoseconds latency) {
    ++counts_[std::chrono::ceil<std::chrono::microseconds>(latency).count()];
    ++total_;
  }

  [[nodiscard]] std::int64_t percentile(std::uint64_t percent) const {
    std::uint64_t below = 0;
    return std::find_if(
               counts_.begin(), counts_.end(),
               [&](const auto& each) { return (below += each.second) * 100 >= total_ * percent; })
        ->first;
  }

  [[nodiscard]] bool empty() const { return total_ == 0; }

 private:
  std::map<std::int64_t, std::uint64_t> counts_;
  std::uint64_t total_ = 0;
};

// Goes by the counter where there is one, so that a recorded or relayed pattern passes too. A relay
// may skip pictures, but no frame may show an old one.
class pattern_verifier {
 public:
  void verify(const frame<any_memory>& received) {
    const const_view<host_memory> image = reader_.read(received);
    const auto number =
        pattern::read_counter(image).value_or(static_cast<std::uint16_t>(received.sequence()));
    const auto fail = [&](const std::string& why) {
      throw std::runtime_error{
          fmt::format("frame {} is not the test pattern: {}", received.sequence(), why)};
    };
    if (const auto difference = pattern::first_difference(image, {number})) fail(*difference);
    const auto lead = static_cast<std::uint16_t>(number - received.sequence());
    if (received.epoch() == epoch_ && static_cast<std::int16_t>(lead - lead_) < 0) {
      fail(fmt::format("it shows picture {}, which is an old one", number));
    }
    epoch_ = received.epoch();
    lead_ = lead;
  }

 private:
  frame_reader reader_;
  std::optional<std::uint64_t> epoch_;
  std::uint16_t lead_ = 0;  // Of the counter over the sequence.
};

void check_frames(const check_arguments& given) {
  subscriber<any_memory> source{given.subscribing.stream, given.subscribing.options};
  pattern_verifier verifier;
  latencies measured;
  std::string content;
  std::uint64_t dropped = 0;
  auto ready_since = detail::nanoseconds::max();
  for (std::uint64_t frames = 0; frames < given.frames; ++frames) {
    const auto next = await_frame(source, given.subscribing.timeout);
    if (!next) {
      throw std::runtime_error{fmt::format("{} after {} of {} frames",
                                           stop_requested ? "stopped" : "the stream ended", frames,
                                           given.frames)};
    }
    // A frame that came while we attached or verified has waited for us, and not for the transport.
    if (next->publish_time() >= ready_since) measured.add(next->age());
    verifier.verify(*next);
    dropped += next->dropped();
    content = fmt::format("{} in {} memory", to_string(next->layout()), to_string(next->memory()));
    ready_since = detail::clock::now().time_since_epoch();
  }
  write_output(
      fmt::format("verified {} frames of {}, {} dropped\n", given.frames, content, dropped));
  if (measured.empty()) return;
  write_output(fmt::format("latency from publish to receive: p50 {} us, p99 {} us, max {} us\n",
                           measured.percentile(50), measured.percentile(99),
                           measured.percentile(100)));
}

}  // namespace

void define_check(CLI::App& app) {
  const auto given = std::make_shared<check_arguments>();
  given->subscribing.add_to(app);
  add_number(app, "--frames", given->frames, 1, countless, "How many to verify")
      ->capture_default_str();
  app.callback([given] { check_frames(*given); });
}

}  // namespace sensing_ipc::tools
