// shmsink and shmsrc at their best: frames are made in the sink's own memory, and each element is
// linked straight to a pad of ours, with no queue or thread in between.

#include <gst/gst.h>

#include <future>
#include <stdexcept>

#include "contenders/contenders.hpp"

namespace bench {
namespace {

void require(bool worked, const char* what) {
  if (!worked) throw std::runtime_error{std::string{"GStreamer cannot "} + what};
}

// One element, and a pad of ours that faces it.
class stub {
 public:
  stub(const char* factory, const wiring& wires, GstPadDirection ours) {
    gst_init(nullptr, nullptr);
    element = gst_element_factory_make(factory, nullptr);
    require(element != nullptr, "find its shm plugin");
    g_object_set(element, "socket-path", wires.path.c_str(), nullptr);
    pad = gst_pad_new(nullptr, ours);
  }

  stub(const stub&) = delete;
  stub& operator=(const stub&) = delete;

  ~stub() {
    gst_element_set_state(element, GST_STATE_NULL);
    gst_object_unref(element);
    gst_object_unref(pad);
  }

  void play() const {
    const bool sending = GST_PAD_IS_SRC(pad);
    GstPad* theirs = gst_element_get_static_pad(element, sending ? "sink" : "src");
    const GstPadLinkReturn linked = sending ? gst_pad_link(pad, theirs) : gst_pad_link(theirs, pad);
    gst_object_unref(theirs);
    require(linked == GST_PAD_LINK_OK && gst_pad_set_active(pad, TRUE) != FALSE, "link");
    require(gst_element_set_state(element, GST_STATE_PLAYING) != GST_STATE_CHANGE_FAILURE, "play");
  }

  GstElement* element;
  GstPad* pad;
};

class gstreamer_sender final : public sender {
 public:
  explicit gstreamer_sender(const wiring& wires)
      : bytes_{wires.load.bytes}, sink_{"shmsink", wires, GST_PAD_SRC} {
    g_object_set(sink_.element, "shm-size", static_cast<guint>((8 * bytes_) + 4096), "sync", FALSE,
                 "async", FALSE, "enable-last-sample", FALSE, nullptr);
    sink_.play();
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_BYTES);
    gst_pad_push_event(sink_.pad, gst_event_new_stream_start("frames"));
    gst_pad_push_event(sink_.pad, gst_event_new_segment(&segment));
    GstQuery* query = gst_query_new_allocation(nullptr, FALSE);
    require(gst_pad_peer_query(sink_.pad, query) != FALSE, "offer its allocator");
    gst_query_parse_nth_allocation_param(query, 0, &allocator_, nullptr);
    gst_query_unref(query);
  }

  gstreamer_sender(const gstreamer_sender&) = delete;
  gstreamer_sender& operator=(const gstreamer_sender&) = delete;
  ~gstreamer_sender() override { gst_object_unref(allocator_); }

  std::byte* loan() override {
    buffer_ = gst_buffer_new_allocate(allocator_, bytes_, nullptr);
    require(gst_buffer_map(buffer_, &map_, GST_MAP_WRITE) != FALSE, "map a buffer");
    return reinterpret_cast<std::byte*>(map_.data);
  }

  void publish() override {
    gst_buffer_unmap(buffer_, &map_);
    require(gst_pad_push(sink_.pad, buffer_) == GST_FLOW_OK, "push a buffer");
  }

 private:
  std::size_t bytes_;
  stub sink_;
  GstAllocator* allocator_ = nullptr;
  GstBuffer* buffer_ = nullptr;
  GstMapInfo map_{};
};

class gstreamer_receiver final : public receiver {
 public:
  explicit gstreamer_receiver(const wiring& wires) : source_{"shmsrc", wires, GST_PAD_SINK} {
    gst_pad_set_chain_function_full(source_.pad, chain, this, nullptr);
  }

  void run(const visitor& visit) override {
    visit_ = &visit;
    source_.play();
    ended_.get_future().get();
  }

 private:
  static GstFlowReturn chain(GstPad* pad, GstObject* /*parent*/, GstBuffer* buffer) {
    auto& self = *static_cast<gstreamer_receiver*>(pad->chaindata);
    bool more = false;
    try {
      GstMapInfo map;
      require(gst_buffer_map(buffer, &map, GST_MAP_READ) != FALSE, "map a buffer");
      more = (*self.visit_)(++self.number_, reinterpret_cast<const std::byte*>(map.data));
      gst_buffer_unmap(buffer, &map);
      if (!more) self.ended_.set_value();
    } catch (const std::exception&) {
      self.ended_.set_exception(std::current_exception());
    }
    gst_buffer_unref(buffer);
    return more ? GST_FLOW_OK : GST_FLOW_FLUSHING;
  }

  const visitor* visit_ = nullptr;
  std::uint64_t number_ = 0;
  std::promise<void> ended_;
  stub source_;
};

}  // namespace

contender gstreamer_shm() {
  return contend<gstreamer_sender, gstreamer_receiver>("GStreamer", "shmsink, shmsrc", false);
}

}  // namespace bench
