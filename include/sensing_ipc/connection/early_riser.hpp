#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "sensing_ipc/connection/cadence.hpp"
#include "sensing_ipc/posix/clock.hpp"

namespace sensing_ipc::detail {

/// Poll on, or sleep until rung or until `wake_at`.
struct plan {
  bool poll = false;
  time_point wake_at = never;
};

/// Says when to be awake for a steady stream's next frame. Waking a sleeping process takes tens of
/// microseconds; a timer that does so shortly before the frame takes that off its path. It reads no
/// clock.
class early_riser {
 public:
  /// A frame was seen at `now`.
  void observe(std::uint64_t sequence, time_point published, time_point now) {
    if (!polling_ && alarm_ < published) {  // The timer overslept by at least this much.
      timer_lag_ = std::clamp(published - alarm_, timer_lag_, longest_lag);
    }
    if (std::exchange(alarm_, never) != never) review(now - published < prompt);
    polling_ = false;
    cadence_.observe(sequence, published, widest_margin());
    if (rest_ > 0) --rest_;
  }

  plan next(time_point now) {
    if (!cadence_.steady() || rest_ > 0 || cadence_.period() < shortest_period) return {};
    const time_point due = cadence_.due();
    if (now > due + widest_margin()) return {};  // Late, or the stream has stopped.
    if (polling_) return {true};
    const time_point wake_at = due - std::min(margin_, widest_margin()) - timer_lag_;
    if (now < wake_at) return {false, alarm_ = wake_at};
    if (alarm_ != never) timer_lag_ += (std::min(now - alarm_, longest_lag) - timer_lag_) / 8;
    polling_ = true;
    return {true};
  }

 private:
  static constexpr nanoseconds shortest_period{1'000'000};
  static constexpr nanoseconds narrowest_margin{20'000};
  static constexpr nanoseconds longest_margin{500'000};
  static constexpr nanoseconds longest_lag{200'000};
  static constexpr nanoseconds prompt{15'000};  // Sooner than a sleeper is woken.

  // Polling for this long before each frame is 2 % of a core.
  [[nodiscard]] nanoseconds widest_margin() const {
    return std::min(cadence_.period() / 50, longest_margin);
  }

  // The margin settles where about one frame in 50 comes before we are up. On busy cores polling
  // gains nothing and delays the frame, so it rests ever longer.
  void review(bool paid) {
    margin_ = std::min(margin_, widest_margin());
    margin_ = std::max(polling_ ? margin_ - (margin_ / 64) : 2 * margin_, narrowest_margin);
    failures_ = paid ? failures_ - std::min(failures_, 1U) : failures_ + 2;
    if (failures_ == 0) last_rest_ = 0;
    if (failures_ < 8) return;
    rest_ = last_rest_ = std::clamp(2 * last_rest_, 32U, 1024U);
    failures_ = 4;
  }

  cadence cadence_;
  time_point alarm_ = never;  // That was set for this frame.
  bool polling_ = false;      // For this frame.
  nanoseconds margin_ = longest_margin;
  nanoseconds timer_lag_{50'000};
  std::uint32_t failures_ = 0;
  std::uint32_t rest_ = 0;  // Frames to sleep through.
  std::uint32_t last_rest_ = 0;
};

}  // namespace sensing_ipc::detail
