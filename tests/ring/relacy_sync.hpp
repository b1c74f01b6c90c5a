#pragma once

// Include this last: Relacy redefines much of the language.

#include <atomic>
#include <cstdint>
#include <string_view>

#include <relacy/relacy.hpp>

#undef memory_order_relaxed
#undef memory_order_release
#undef new
#undef delete

namespace sensing_ipc::testing {

enum class step : std::uint8_t { load, store, fence };

/// Those steps of one of the ring's functions become relaxed, or for a fence, acquire-release.
struct weakening {
  std::string_view function;
  step which = step::fence;
};

/// The ring's `Sync` over Relacy's model of C++ memory, and small enough to wrap in a few frames.
struct relacy_sync {
  static inline weakening weakened{};

  static rl::debug_info caller(const char* function = __builtin_FUNCTION(),
                               const char* file = __builtin_FILE(),
                               unsigned line = __builtin_LINE()) {
    return {function, file, line};
  }

  static bool is_weak(step which, const rl::debug_info& where) {
    if (weakened.function.empty() || which != weakened.which) return false;
    const std::string_view name = where.func_;
    return name.substr(0, name.find('<')) == weakened.function;
  }

  template <class T>
  class atomic {
   public:
    atomic() { value_.store(0, rl::mo_relaxed, caller()); }

    [[nodiscard]] T load(std::memory_order order, const rl::debug_info& where = caller()) const {
      const bool weak = order == std::memory_order_relaxed || is_weak(step::load, where);
      return value_.load(weak ? rl::mo_relaxed : rl::mo_acquire, where);
    }

    void store(T value, std::memory_order order, const rl::debug_info& where = caller()) {
      const bool weak = order == std::memory_order_relaxed || is_weak(step::store, where);
      value_.store(value, weak ? rl::mo_relaxed : rl::mo_release, where);
    }

   private:
    rl::atomic<T> value_;
  };

  static void fence(const rl::debug_info& where = caller()) {
    rl::atomic_thread_fence(is_weak(step::fence, where) ? rl::mo_acq_rel : rl::mo_seq_cst, where);
  }

  static void prefetch(const void* /*address*/) {}
  static void prefetch_to_write(const void* /*address*/) {}

  static constexpr std::uint32_t entries = 4;
  static constexpr std::uint32_t slots = 8;
  static constexpr std::uint32_t holds = 2;
};

}  // namespace sensing_ipc::testing
