// From a camera process publishing a window's last packet on a host stream, to that window's tensor
// being finished in a CUDA stream's slot. The camera runs in real time, at 20 windows a second.

#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "event_workload.hpp"
#include "sensing_ipc/compute/event_windows.hpp"
#include "sensing_ipc/sensing_ipc.hpp"
#include "timing.hpp"

namespace si = sensing_ipc;
using namespace std::chrono_literals;
using workload = bench::event_workload;

namespace {

constexpr std::int64_t windows_each = 40;

struct scenario {
  bool skewed;
  std::int64_t packets_a_window;
};

constexpr std::array<scenario, 4> scenarios{{{false, 1}, {true, 1}, {false, 50}, {true, 50}}};

void run_camera(const std::string& stream) {
  si::publisher<si::host_memory> camera{
      stream,
      si::event_packet_layout(workload::count),
      {.metadata = si::metadata_of<si::event_packet_info>(), .allow_lossless = true}};
  camera.wait_for_subscribers(1, 30s);
  const std::array<workload, 2> workloads{workload{false}, workload{true}};
  const auto began = std::chrono::steady_clock::now();
  std::int64_t now_us = 1;  // So that a window's last packet ends just after it.
  for (const auto [skewed, packets] : scenarios) {
    const workload& events = workloads.at(skewed ? 1 : 0);
    const std::size_t rows = workload::count / packets;
    for (std::int64_t i = 0; i < windows_each * packets; ++i) {
      const si::event_packet_info span{now_us, now_us + (workload::window_end / packets)};
      auto loan = camera.loan(30s);
      auto* packed = loan.view().plane().row<si::packed_event>(0);
      const std::size_t first = i % packets * rows;
      for (std::size_t k = first; k < first + rows; ++k) {
        *packed++ = si::packed_event::of(now_us + events.t[k] - events.t[first], events.x[k],
                                         events.y[k], events.p[k] > 0);
      }
      now_us = span.end_us;
      std::this_thread::sleep_until(began + std::chrono::microseconds{now_us});
      camera.publish(std::move(loan), {.rows = rows, .metadata = span});
    }
  }
}

double age_of(const si::frame<si::cuda_memory>& packet) {
  return std::chrono::duration<double, std::micro>{packet.age()}.count();
}

void run_stage(const std::string& stream, cudaStream_t work) {
  si::publisher<si::cuda_memory> tensors{stream + "-tensors", histogram_layout(workload::options)};
  si::subscriber<si::cuda_memory> packets{stream, {.delivery = si::delivery::lossless}};
  si::event_windows windows{workload::options, {.memory = si::memory_kind::cuda, .stream = work}};
  std::printf("µs for a window of %zu events\n%-12s %8s %8s %8s %8s\n", workload::count, "",
              "packets", "received", "median", "p90");
  for (const auto [skewed, count] : scenarios) {
    std::vector<double> times;
    std::vector<double> receipts;
    for (std::int64_t i = 0; i < windows_each * count; ++i) {
      const auto packet = packets.receive(30s);
      const double received = age_of(packet);
      windows.push(packet);
      if (!windows.ready()) continue;
      auto loan = tensors.loan(30s);
      windows.write_next(loan.view(work));
      tensors.publish(std::move(loan));
      if (cudaStreamSynchronize(work) != cudaSuccess) throw std::runtime_error{"the GPU failed"};
      times.push_back(age_of(packet));
      receipts.push_back(received);
    }
    std::ranges::sort(times);
    std::printf("%-12s %8ld %8.0f %8.0f %8.0f\n", skewed ? "hot pixels" : "uniform", count,
                bench::median(receipts), bench::median(times), times.at(times.size() * 9 / 10));
  }
  std::printf("%lu bytes were staged on their way up\n", packets.statistics().staged.bytes);
}

}  // namespace

int main() try {
  const std::string stream = "bench-events-" + std::to_string(::getpid());
  if (::fork() == 0) {
    run_camera(stream);
    return 0;
  }
  cudaStream_t work = nullptr;
  if (cudaStreamCreateWithFlags(&work, cudaStreamNonBlocking) != cudaSuccess) {
    throw std::runtime_error{"there is no GPU"};
  }
  run_stage(stream, work);
  int status = 1;
  ::wait(&status);
  return status == 0 ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
