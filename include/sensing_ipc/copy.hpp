#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "sensing_ipc/error.hpp"
#include "sensing_ipc/view.hpp"

namespace sensing_ipc {
namespace detail {

using source_plane = basic_plane<const std::byte>;
using target_plane = basic_plane<std::byte>;

/// Throws `layout_mismatch` unless `to` takes the content of `from`. Padding and colour do not
/// matter.
inline void require_fit(const const_view<any_memory>& from, const view<any_memory>& to) {
  const layout& a = from.layout();
  const layout& b = to.layout();
  if (a.format == b.format && a.type == b.type && a.width == b.width && a.rank == b.rank &&
      std::equal(a.shape.begin() + 1, a.shape.end(), b.shape.begin() + 1) &&
      (from.rows() == to.rows() || (b.variable != 0 && from.rows() < to.rows()))) {
    return;
  }
  throw error{errc::layout_mismatch,
              "cannot copy " + to_string(a.packed()) + " into " + to_string(b.packed())};
}

/// Calls `copy_plane` for each plane of views that fit, as one long row where neither side has
/// padding. Returns the bytes copied.
template <class CopyPlane>
std::size_t copy_planes(const const_view<any_memory>& from, const view<any_memory>& to,
                        CopyPlane copy_plane) {
  std::size_t total = 0;
  for (std::uint32_t i = 0; i < from.layout().plane_count(); ++i) {
    const source_plane source = from.plane(i);
    const target_plane target = to.plane(i);
    const std::size_t bytes = source.row_bytes * source.rows;
    if (bytes == 0) continue;
    if (source.pitch == source.row_bytes && target.pitch == source.row_bytes) {
      copy_plane(source_plane{source.data, bytes, bytes, 1},
                 target_plane{target.data, bytes, bytes, 1});
    } else {
      copy_plane(source, target);
    }
    total += bytes;
  }
  return total;
}

inline void copy_on_host(const source_plane& from, const target_plane& to) {
  for (std::size_t y = 0; y < from.rows; ++y) std::memcpy(to.row(y), from.row(y), from.row_bytes);
}

}  // namespace detail

/// Copies a frame's content between host views, whatever their padding. Throws `layout_mismatch`
/// if format or size differ.
inline void copy(const const_view<host_memory>& from, const view<host_memory>& to) {
  detail::require_fit(from, to);
  detail::copy_planes(from, to, detail::copy_on_host);
}

}  // namespace sensing_ipc
