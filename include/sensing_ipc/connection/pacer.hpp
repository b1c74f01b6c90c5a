#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

#include "sensing_ipc/options.hpp"
#include "sensing_ipc/posix/clock.hpp"
#include "sensing_ipc/posix/worker.hpp"

namespace sensing_ipc::detail {

/// What keeps a call from its result.
enum class obstacle : std::uint8_t {
  peer,   ///< It rings when asked to.
  fence,  ///< It rings nobody.
};

/// Poll on, or sleep until rung or until `wake_at`.
struct plan {
  bool poll = false;
  time_point wake_at = never;
};

/// Predicts a stream's next frame from the times at which the last ones were published, and says
/// when to be awake for it. Waking a sleeping process takes tens of microseconds; a timer that does
/// so shortly before the frame takes that off its path.
class cadence {
 public:
  /// A frame was received at `now`. `caught` says that we were polling for it.
  void observe(std::uint64_t sequence, time_point published, time_point now, bool caught) {
    if (sequence != sequence_ + 1 || published <= last_) {
      regular_ = 0;
      anchor_ = published;
    } else {
      learn(published);
      if (woke_) score(caught && now - published < late_catch);
    }
    sequence_ = sequence;
    last_ = published;
    woke_ = false;
    if (rest_ > 0) --rest_;
  }

  plan next(time_point now) {
    if (regular_ < settled_after || rest_ > 0 || period_ < shortest_period) return {};
    const time_point due = anchor_ + period_;
    if (now > due + margin()) return {};  // Late, or the stream has stopped.
    const time_point wake_at = due - margin() - timer_lag_;
    if (now < wake_at) {
      asked_ = wake_at;
      return {false, wake_at};
    }
    if (asked_ == wake_at && !woke_) {
      timer_lag_ += (std::min(now - wake_at, longest_lag) - timer_lag_) / 8;
    }
    woke_ = true;
    return {true};
  }

 private:
  static constexpr nanoseconds shortest_period{500'000};
  static constexpr nanoseconds longest_margin{250'000};
  static constexpr nanoseconds longest_lag{200'000};
  static constexpr nanoseconds late_catch{20'000};  // We were preempted, or the loop was busy.
  static constexpr std::uint32_t settled_after = 8;

  // Polling for this long before each frame is 1.6 % of a core.
  [[nodiscard]] nanoseconds margin() const { return std::min(period_ / 64, longest_margin); }

  // Regularity is judged on every frame, asleep or not, so an irregular stream is never polled for.
  void learn(time_point published) {
    const nanoseconds miss = published - (anchor_ + period_);
    const bool predicted = std::chrono::abs(miss) <= margin();
    regular_ =
        predicted ? std::min(regular_ + 1, 2 * settled_after) : regular_ - std::min(regular_, 3U);
    // One late frame does not move the beat; a second in a row does.
    if (predicted) {
      anchor_ += period_ + miss / 2;
    } else {
      anchor_ = missed_ ? published : anchor_ + period_;
    }
    missed_ = !predicted;

    intervals_[sequence_ % intervals_.size()] = published - last_;
    auto sorted = intervals_;
    std::nth_element(sorted.begin(), sorted.begin() + 4, sorted.end());
    period_ = sorted[4];
  }

  // On busy cores polling gains nothing and delays the frame, so it rests ever longer.
  void score(bool paid) {
    failures_ = paid ? failures_ - std::min(failures_, 1U) : failures_ + 2;
    if (failures_ == 0) last_rest_ = 0;
    if (failures_ < 8) return;
    rest_ = last_rest_ = std::clamp(2 * last_rest_, 32U, 1024U);
    failures_ = 4;
  }

  std::uint64_t sequence_ = 0;
  time_point last_;
  time_point anchor_;  // The beat nearest to the last frame.
  time_point asked_;
  std::array<nanoseconds, 9> intervals_{};
  nanoseconds period_{0};
  nanoseconds timer_lag_{50'000};
  std::uint32_t regular_ = 0;
  std::uint32_t failures_ = 0;
  std::uint32_t rest_ = 0;
  std::uint32_t last_rest_ = 0;
  bool missed_ = false;
  bool woke_ = false;
};

/// Decides between polling and sleeping. It does no I/O and reads no clock.
class pacer {
 public:
  explicit pacer(wait_mode mode) : mode_{mode} {}

  /// `may_poll` is false for a caller that sleeps in an event loop of its own.
  plan next(time_point now, obstacle in_the_way, bool may_poll) {
    may_poll = may_poll && mode_ != wait_mode::sleep;
    if (may_poll && mode_ == wait_mode::poll) return {true};
    if (in_the_way == obstacle::fence) return for_fence(now, may_poll);
    fence_since_ = never;
    if (!may_poll) return {};
    if (burst_ && now - last_result_ < linger) return {true};
    const plan ahead = cadence_.next(now);
    polling_ahead_ = ahead.poll;
    return ahead;
  }

  /// Whether `arrived` and `observe` have any use for the time.
  [[nodiscard]] bool learns() const {
    return mode_ == wait_mode::adaptive || fence_since_ != never;
  }

  /// The wait is over.
  void arrived(time_point now) {
    if (fence_since_ != never) {
      fence_times_ = {now - fence_since_, fence_times_[0]};
    }
    burst_ = now - last_result_ < 2 * linger;
    last_result_ = now;
    fence_since_ = never;
  }

  /// Before `arrived`, for a frame. A fence's time is not held against having polled.
  void observe(std::uint64_t sequence, time_point published, time_point now) {
    cadence_.observe(sequence, published, std::min(now, fence_since_), polling_ahead_);
    polling_ahead_ = false;
  }

 private:
  // Results that come closer together than a sleep costs are polled for.
  static constexpr nanoseconds linger{20'000};
  static constexpr nanoseconds fence_margin{400'000};

  // Polls around the time that recent fences took, and otherwise looks on a timer that backs off.
  plan for_fence(time_point now, bool may_poll) {
    fence_since_ = std::min(fence_since_, now);
    const nanoseconds waited = now - fence_since_;
    const nanoseconds early = std::min(fence_times_[0], fence_times_[1]) - waited;
    if (may_poll && std::chrono::abs(early) <= fence_margin) return {true};
    const nanoseconds pause = std::min(early - fence_margin, fence_margin);
    return {false, now + std::max(poll_interval(waited), pause)};
  }

  wait_mode mode_;
  cadence cadence_;
  time_point fence_since_ = never;
  std::array<nanoseconds, 2> fence_times_{};
  time_point last_result_;
  bool burst_ = false;
  bool polling_ahead_ = false;
};

}  // namespace sensing_ipc::detail
