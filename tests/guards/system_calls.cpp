#include "system_calls.hpp"

#include <sys/epoll.h>

#include <atomic>
#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

namespace sensing_ipc::testing {
namespace {

// The decider may take locks that are also held over system calls. TSan would call that an
// inversion if this were a mutex.
class turn {
 public:
  turn() {
    while (taken.test_and_set()) std::this_thread::yield();
  }
  turn(const turn&) = delete;
  ~turn() { taken.clear(); }

 private:
  static inline std::atomic_flag taken;
};

std::function<int(std::string_view)> decider;
std::atomic<bool> intercepting{false};  // Sanitizers make calls before anything is constructed.

bool fails(std::string_view call) {
  thread_local bool in_decider = false;
  if (!intercepting || std::exchange(in_decider, true)) return false;
  const turn ours;
  const int number = decider ? decider(call) : 0;
  in_decider = false;
  if (number != 0) errno = number;
  return number != 0;
}

// Only adding allocates, and so can fail. Asio does not check that it has added its own eventfd and
// timer, which alone ask for EPOLLERR without EPOLLPRI.
bool epoll_can_fail(long operation, long event) {
  if (static_cast<int>(operation) != EPOLL_CTL_ADD) return false;
  return (reinterpret_cast<epoll_event*>(event)->events & (EPOLLERR | EPOLLPRI)) != EPOLLERR;
}

bool thread_fails() {
  if (fails("pthread_create")) throw std::system_error{errno, std::generic_category()};
  return false;
}

}  // namespace

interception::interception(std::function<int(std::string_view)> decide) {
  const turn ours;
  decider = std::move(decide);
  intercepting = true;
}

interception::~interception() {
  const turn ours;
  decider = nullptr;
  intercepting = false;
}

// Every one of these takes integers and pointers alone, which travel in the same six registers.
#define WRAP_WHEN(name, failing)                                                  \
  extern "C" long __real_##name(long, long, long, long, long, long);              \
  extern "C" long __wrap_##name(long a, long b, long c, long d, long e, long f) { \
    return (failing) ? -1 : __real_##name(a, b, c, d, e, f);                      \
  }
#define WRAP(name) WRAP_WHEN(name, fails(#name))

WRAP(accept4)
WRAP(bind)
WRAP(connect)
WRAP(epoll_create1)
WRAP_WHEN(epoll_ctl, epoll_can_fail(b, d) && fails("epoll_ctl"))
WRAP(eventfd)
WRAP(fallocate)
WRAP(fchmod)
WRAP(fchmodat)
WRAP(flock)
WRAP(fstat)
WRAP(getpeername)
WRAP(getrandom)
WRAP(getsockopt)
WRAP(inotify_add_watch)
WRAP(inotify_init1)
WRAP(listen)
WRAP(lstat)
WRAP(memfd_create)
WRAP(mmap)
WRAP(open)
WRAP(recvmsg)
WRAP(send)
WRAP(sendmsg)
WRAP(socket)
WRAP(socketpair)
WRAP(timerfd_create)
WRAP(unlink)
// Where std::thread enters libstdc++, whose own calls the linker cannot reach.
WRAP_WHEN(_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE,
          thread_fails())

}  // namespace sensing_ipc::testing
