#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "sensing_ipc/posix/clock.hpp"
#include "sensing_ipc/posix/socket.hpp"
#include "sensing_ipc/wire/framing.hpp"

namespace sensing_ipc::detail {

/// The time that a peer has to ask for something, and to finish a record that it began.
inline constexpr std::chrono::seconds peer_patience{2};

/// The pause before a failed system or driver call is tried again.
inline constexpr std::chrono::milliseconds retry_pause{20};

/// Records over a socket, without ever waiting. One thread may receive while another sends.
class channel {
 public:
  explicit channel(descriptor socket) : socket_{std::move(socket)} {
    // Otherwise one MSG_OOB byte, which a peek passes over, keeps the socket readable for ever.
    const int on = 1;
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_OOBINLINE, &on, sizeof on);
  }

  [[nodiscard]] const descriptor& socket() const { return socket_; }

  /// The next message, if it has come whole. After a system error it may be called again; after
  /// `protocol_error` or `version_mismatch` it may not.
  std::optional<wire::message> receive() {
    while (!hung_up_) {
      std::optional<arrival> piece = receive_some(socket_, decoder_.space(), !decoder_.partial());
      if (!piece) break;
      hung_up_ = piece->bytes == 0;
      if (hung_up_) return std::nullopt;
      if (!decoder_.partial()) due_ = clock::now() + peer_patience;
      if (auto whole = decoder_.commit(piece->bytes, std::move(piece->descriptors))) return whole;
    }
    if (!hung_up_ && clock::now() >= record_due()) {
      throw wire::violation("it sent half a record and then nothing");
    }
    return std::nullopt;
  }

  /// Whether `receive` has met the end of the stream.
  [[nodiscard]] bool hung_up() const { return hung_up_; }

  /// When `receive` has to be called even if nothing comes.
  [[nodiscard]] time_point record_due() const { return decoder_.partial() ? due_ : never; }

  void send(const wire::record& record, wire::shared_descriptors descriptors = {}) {
    encoder_.push(record, std::move(descriptors));
  }

  /// Records that `flush` has yet to write.
  [[nodiscard]] std::size_t unsent() const { return encoder_.size(); }

  /// Whether all is written, or the peer is past caring. If not, errno says why; try again after
  /// `retry_pause`. Records are few and small, so only a passing shortage in the kernel stops an
  /// honest peer's.
  bool flush() {
    while (!encoder_.empty()) {
      std::vector<int> numbers;
      for (const auto& each : encoder_.descriptors()) numbers.push_back(each->get());
      const ssize_t sent = send_some(socket_, encoder_.bytes(), numbers);
      if (sent < 0 && errno != EPIPE && errno != ECONNRESET) return false;
      encoder_.consume(sent < 0 ? encoder_.bytes().size() : static_cast<std::size_t>(sent));
    }
    return true;
  }

  /// The peer reads what was written, and then the end.
  void hang_up() const noexcept { ::shutdown(socket_.get(), SHUT_RDWR); }

 private:
  descriptor socket_;
  wire::decoder decoder_;
  wire::encoder encoder_;
  time_point due_;
  bool hung_up_ = false;
};

}  // namespace sensing_ipc::detail
