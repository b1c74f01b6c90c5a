#pragma once

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#include "support/frames.hpp"

namespace sensing_ipc::testing {

inline std::string content_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream{file}.rdbuf();
  return text.str();
}

[[nodiscard]] inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// A command line as a user would type it, run by bash in the sandbox's directory. Our programs,
/// which lie beside this one, are on its PATH, and $MEMORY is the tested memory. It is killed, with
/// all that it started, if it outlives this object.
class shell {
 public:
  explicit shell(const std::string& line) {
    std::string script = fmt::format(
        "cd \"$SENSING_IPC_DIR\"; PATH=$0:$PATH MEMORY={}; set -o pipefail\n"
        "exec </dev/null >{} 2>{}\n{}",
        to_string(tested_memory()), file("out").native(), file("err").native(), line);
    std::string programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    std::string bash = "bash";
    std::string flag = "-c";
    const std::array<char*, 5> arguments{bash.data(), flag.data(), script.data(), programs.data()};
    posix_spawnattr_t own_group{};
    ::posix_spawnattr_init(&own_group);
    ::posix_spawnattr_setflags(&own_group, POSIX_SPAWN_SETPGROUP);
    ensure(::posix_spawnp(&pid_, "bash", nullptr, &own_group, arguments.data(), environ) == 0);
  }
  shell(const shell&) = delete;
  shell& operator=(const shell&) = delete;

  ~shell() {
    if (status_ >= 0) return;
    ::kill(-pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  /// That of the program, if the line begins with `exec`.
  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const { ::kill(pid_, number); }

  /// Waits for the end. Returns the exit code, or 128 and the signal.
  int status() {
    int raw = 0;
    if (status_ < 0 && eventually([&] { return ::waitpid(pid_, &raw, WNOHANG) > 0; })) {
      status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
    }
    return status_;
  }

  [[nodiscard]] std::string out() const { return content_of(file("out")); }
  [[nodiscard]] std::string err() const { return content_of(file("err")); }

  /// Whether that comes to stand on its standard error.
  [[nodiscard]] bool says(std::string_view part) const {
    return eventually([&] { return has(err(), part); });
  }

  /// Checks its exit code and a part of its standard error, and returns its output.
  std::string expect(int code, std::string_view message = {}) {
    const int found = status();
    INFO(out().substr(0, 4000), err());
    CHECK(found == code);
    CHECK(has(err(), message));
    return out();
  }

 private:
  [[nodiscard]] std::filesystem::path file(const char* kind) const {
    return detail::stream_directory() / fmt::format("{}.{}", number_, kind);
  }

  static inline int started = 0;
  int number_ = ++started;
  pid_t pid_ = 0;
  int status_ = -1;
};

}  // namespace sensing_ipc::testing
