// Times sensingipcsink and sensingipcsrc against shmsink and shmsrc, between two processes.
//
// The sender plays the element ahead of the sink, and stamps each frame as it pushes it. The
// receiver reads the stamp where the next element would get the frame. Neither touches the other
// pixels, so the figures are the transport's alone.

#include <gst/gst.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "gstreamer/object.hpp"

namespace {

using sensing_ipc::gstreamer::owned;
using steady = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto warm_up = 300ms;
constexpr auto measured = 1500ms;
constexpr auto camera_period = 1'000'000us / 120;

struct trial {
  bool ours = false;
  int width = 0;
  int height = 0;
  bool in_place = false;  ///< Frames are in memory that the sink offers, not in the sender's own.
  bool paced = false;     ///< For latency. Otherwise as fast as the receiver takes them.
  std::string socket;

  [[nodiscard]] gsize frame_bytes() const { return static_cast<gsize>(width) * height * 3 / 2; }
};

struct stamp {
  steady::time_point pushed;
  bool last = false;
};

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error{std::string{"could not "} + what};
}

owned<GstElement> parse(const std::string& description) {
  gst_init(nullptr, nullptr);
  GstElement* made =
      gst_parse_launch_full(description.c_str(), nullptr, GST_PARSE_FLAG_FATAL_ERRORS, nullptr);
  require(made != nullptr, "make the elements. Set GST_PLUGIN_PATH, and install plugins-bad");
  return owned<GstElement>{GST_ELEMENT(gst_object_ref_sink(made))};
}

void send(const trial& plan) {
  const owned<GstElement> sink =
      parse((plan.ours ? "sensingipcsink wait-for=1 stream=" + plan.socket
                       : "shmsink socket-path=" + plan.socket +
                             " shm-size=" + std::to_string(12 * plan.frame_bytes())) +
            " sync=false async=false enable-last-sample=false");
  const owned<GstPad> pad{GST_PAD(gst_object_ref_sink(gst_pad_new("src", GST_PAD_SRC)))};
  gst_pad_link(pad.get(), owned<GstPad>{gst_element_get_static_pad(sink.get(), "sink")}.get());
  gst_pad_set_active(pad.get(), TRUE);
  gst_element_set_state(sink.get(), GST_STATE_PLAYING);
  const owned<GstCaps> caps{gst_caps_new_simple(
      "video/x-raw", "format", G_TYPE_STRING, "NV12", "width", G_TYPE_INT, plan.width, "height",
      G_TYPE_INT, plan.height, "framerate", GST_TYPE_FRACTION, 0, 1, nullptr)};
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_pad_push_event(pad.get(), gst_event_new_stream_start("bench"));
  gst_pad_push_event(pad.get(), gst_event_new_caps(caps.get()));
  gst_pad_push_event(pad.get(), gst_event_new_segment(&segment));

  // Our sink offers a pool, and shmsink an allocator.
  const owned<GstQuery> offer{gst_query_new_allocation(caps.get(), TRUE)};
  require(gst_pad_peer_query(pad.get(), offer.get()), "query the sink");
  GstBufferPool* pool = nullptr;
  GstAllocator* allocator = nullptr;
  if (plan.ours) {
    gst_query_parse_nth_allocation_pool(offer.get(), 0, &pool, nullptr, nullptr, nullptr);
    gst_buffer_pool_set_active(pool, TRUE);
  } else {
    gst_query_parse_nth_allocation_param(offer.get(), 0, &allocator, nullptr);
  }
  std::vector<std::vector<char>> own(4, std::vector<char>(plan.frame_bytes(), 1));
  const auto next_buffer = [&](std::size_t number) {
    if (!plan.in_place) {
      return gst_buffer_new_wrapped_full(GstMemoryFlags{}, own[number % own.size()].data(),
                                         plan.frame_bytes(), 0, plan.frame_bytes(), nullptr,
                                         nullptr);
    }
    if (!plan.ours) return gst_buffer_new_allocate(allocator, plan.frame_bytes(), nullptr);
    GstBuffer* lent = nullptr;
    gst_buffer_pool_acquire_buffer(pool, &lent, nullptr);
    return lent;
  };

  steady::time_point began;
  stamp next;
  for (std::size_t number = 0; !next.last; ++number) {
    if (plan.paced) std::this_thread::sleep_until(began + (number * camera_period));
    GstBuffer* buffer = next_buffer(number);
    next.pushed = steady::now();
    next.last = number > 0 && next.pushed > began + warm_up + measured;
    gst_buffer_fill(buffer, 0, &next, sizeof next);
    require(gst_pad_push(pad.get(), buffer) == GST_FLOW_OK, "push a frame");
    if (number == 0) began = steady::now();  // The first waits for the receiver.
  }
  // shmsrc fails, and drops what it has not read, if shmsink goes first.
  while (std::filesystem::exists(plan.socket + ".open")) std::this_thread::sleep_for(1ms);
  gst_element_set_state(sink.get(), GST_STATE_NULL);
}

struct arrivals {
  steady::time_point counted_from = steady::time_point::max();
  steady::time_point last;
  std::vector<steady::duration> latencies;
  std::promise<void> complete;

  static GstPadProbeReturn note(GstPad* /*pad*/, GstPadProbeInfo* probe, gpointer data) {
    arrivals& self = *static_cast<arrivals*>(data);
    stamp sent;
    gst_buffer_extract(GST_PAD_PROBE_INFO_BUFFER(probe), 0, &sent, sizeof sent);
    self.last = steady::now();
    self.counted_from = std::min(self.counted_from, self.last + warm_up);
    if (self.last >= self.counted_from) self.latencies.push_back(self.last - sent.pushed);
    if (sent.last) self.complete.set_value();
    return GST_PAD_PROBE_OK;
  }
};

void receive(const trial& plan) {
  const owned<GstElement> pipeline =
      parse((plan.ours ? "sensingipcsrc delivery=lossless depth=8 stream="
                       : "shmsrc is-live=true socket-path=") +
            plan.socket + " ! fakesink name=out sync=false enable-last-sample=false");
  const owned<GstElement> out{gst_bin_get_by_name(GST_BIN(pipeline.get()), "out")};
  arrivals seen;
  seen.latencies.reserve(1 << 22);
  gst_pad_add_probe(owned<GstPad>{gst_element_get_static_pad(out.get(), "sink")}.get(),
                    GST_PAD_PROBE_TYPE_BUFFER, arrivals::note, &seen, nullptr);
  while (!std::filesystem::exists(plan.socket)) std::this_thread::sleep_for(1ms);
  std::this_thread::sleep_for(20ms);  // shmsrc tries once, and shmsink binds before it listens.
  gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
  seen.complete.get_future().wait();
  gst_element_set_state(pipeline.get(), GST_STATE_NULL);

  std::vector<steady::duration>& all = seen.latencies;
  std::ranges::sort(all);
  const auto percentile = [&](std::size_t rank) { return all[all.size() * rank / 100] / 1.0us; };
  if (plan.paced) {
    std::printf(" %.1Lf | %.1Lf |", percentile(50), percentile(99));
  } else {
    std::printf(" %.0Lf |\n", all.size() / ((seen.last - seen.counted_from) / 1.0s));
  }
}

pid_t in_a_process(void (*role)(const trial&), const trial& plan) {
  std::fflush(stdout);
  const pid_t child = ::fork();
  require(child >= 0, "fork");
  if (child > 0) return child;
  ::alarm(20);  // Its peer may have failed.
  role(plan);
  std::fflush(stdout);
  ::_exit(0);
}

void finish(pid_t child) {
  int status = 0;
  require(::waitpid(child, &status, 0) == child && status == 0, "finish a trial");
}

void run(const trial& plan) {
  std::filesystem::create_directory(plan.socket + ".open");
  const pid_t sender = in_a_process(send, plan);
  finish(in_a_process(receive, plan));
  std::filesystem::remove(plan.socket + ".open");
  finish(sender);
}

}  // namespace

int main() {
  std::string directory = "/tmp/bench_gstreamer-XXXXXX";
  require(::mkdtemp(directory.data()) != nullptr, "make a directory");
  std::puts(
      "| NV12 | Frames are | Elements | p50 µs | p99 µs | Frames/s |\n|---|---|---|--:|--:|--:|");
  for (const auto& [width, height] : {std::array{640, 480}, std::array{3840, 2160}}) {
    for (const bool in_place : {true, false}) {
      for (const bool ours : {true, false}) {
        std::printf("| %d×%d | %s | %s |", width, height, in_place ? "in place" : "copied",
                    ours ? "sensingipc" : "shm");
        for (const bool paced : {true, false}) {
          run({ours, width, height, in_place, paced, directory + "/socket"});
        }
      }
    }
  }
  std::filesystem::remove_all(directory);
}
