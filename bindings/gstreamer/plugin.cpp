// The plugin's only translation unit, so that the library's headers are compiled once.

#include <gst/gst.h>

#include "sink.hpp"
#include "source.hpp"

namespace {

gboolean register_elements(GstPlugin* plugin) {
  using namespace sensing_ipc::gstreamer;
  return gst_element_register(plugin, "sensingipcsink", GST_RANK_NONE, sink::type()) &&
         gst_element_register(plugin, "sensingipcsrc", GST_RANK_NONE, source::type());
}

}  // namespace

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, sensingipc,
                  "Frames between processes, without copies", register_elements,
                  SENSING_IPC_VERSION, GST_LICENSE_UNKNOWN, PACKAGE, PACKAGE)
