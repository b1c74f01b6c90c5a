#pragma once

#include <glib.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "sensing_ipc/copy.hpp"

namespace sensing_ipc::gstreamer {

/// Copies frames on several threads, as one core cannot fill the memory bus. The caller works too,
/// and takes the pieces that nobody has begun, so a helper that is slow to start delays nothing.
class copier {
 public:
  /// `threads` includes the caller's.
  explicit copier(guint threads) : threads_{std::min(threads, g_get_num_processors())} {}

  /// Whether copying a frame takes much longer than waking a thread.
  [[nodiscard]] bool pays_for(const layout& frames) const {
    return threads_ > 1 && frames.size_bytes() >= 4 * piece_bytes;
  }

  /// As `sensing_ipc::copy`.
  void copy(const const_view<host_memory>& from, const view<host_memory>& to) {
    detail::require_fit(from, to);
    const auto shared = std::make_shared<job>();
    for (std::uint32_t i = 0; i < from.layout().plane_count(); ++i) {
      shared->add(from.plane(i), to.plane(i));
    }
    for (guint helper = 1; helper < threads_; ++helper) {
      g_thread_pool_push(helpers_.get(), new std::shared_ptr{shared}, nullptr);
    }
    shared->work();
    for (std::size_t done = 0; (done = shared->done) < shared->pieces.size();) {
      shared->done.wait(done);
    }
  }

 private:
  static constexpr std::size_t piece_bytes = std::size_t{256} << 10;

  struct piece {
    detail::source_plane from;
    detail::target_plane to;
  };

  struct job {
    void add(const detail::source_plane& from, const detail::target_plane& to) {
      const std::size_t step = std::max<std::size_t>(piece_bytes / from.row_bytes, 1);
      for (std::size_t y = 0; y < from.rows; y += step) {
        const std::size_t rows = std::min(step, from.rows - y);
        pieces.push_back({{from.row<std::byte>(y), from.pitch, from.row_bytes, rows},
                          {to.row<std::byte>(y), to.pitch, to.row_bytes, rows}});
      }
    }

    void work() {
      for (std::size_t i = 0; (i = next++) < pieces.size();) {
        detail::copy_on_host(pieces[i].from, pieces[i].to);
        if (++done == pieces.size()) done.notify_one();
      }
    }

    std::vector<piece> pieces;
    std::atomic<std::size_t> next{0};
    std::atomic<std::size_t> done{0};
  };

  static void help(gpointer reference, gpointer /*pool_data*/) {
    const std::unique_ptr<std::shared_ptr<job>> shared{
        static_cast<std::shared_ptr<job>*>(reference)};
    (*shared)->work();
  }

  struct finish {
    void operator()(GThreadPool* pool) const { g_thread_pool_free(pool, FALSE, TRUE); }
  };

  guint threads_;
  std::unique_ptr<GThreadPool, finish> helpers_{
      g_thread_pool_new(help, nullptr, static_cast<gint>(threads_) - 1, FALSE, nullptr)};
};

}  // namespace sensing_ipc::gstreamer
