#pragma once

// What lets a C++ class be a GObject, and own GStreamer's references.

#include <gst/gst.h>

#include <exception>
#include <memory>
#include <type_traits>

namespace sensing_ipc::gstreamer {

struct unref {
  void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  void operator()(GstCaps* caps) const { gst_caps_unref(caps); }
  void operator()(GstMessage* message) const { gst_message_unref(message); }
  void operator()(GstQuery* query) const { gst_query_unref(query); }
  void operator()(GstSample* sample) const { gst_sample_unref(sample); }
  void operator()(gchar* text) const { g_free(text); }
  void operator()(void* object) const { gst_object_unref(object); }
};

/// One reference.
template <class T>
using owned = std::unique_ptr<T, unref>;

/// Registers a GObject type whose instances each own a `Self`, which derives from this. `Self` has
/// `type_name`, `parent_type()` and `define(Class&)`, and is constructed from its `Instance*`.
template <class Self, class Instance, class Class>
class object {
 public:
  static GType type() {
    static const GType registered =
        g_type_register_static_simple(Self::parent_type(), Self::type_name, sizeof(Class),
                                      initialise_class, sizeof(storage), initialise, GTypeFlags{});
    return registered;
  }

  static Self& of(void* instance) { return *static_cast<storage*>(instance)->self; }

 protected:
  /// The parent type's virtual functions.
  static Class& inherited() { return *static_cast<Class*>(g_type_class_peek(Self::parent_type())); }

  /// Makes a member of `Self` into a virtual function: `type.start = method<&sink::start>`. An
  /// exception goes to `Self::fail`, and the caller gets that function's kind of failure.
  template <auto Member, class Result, class Base, class... Arguments>
  static Result method(Base* instance, Arguments... arguments) noexcept {
    try {
      return (of(instance).*Member)(arguments...);
    } catch (const std::exception& failure) {
      of(instance).fail(failure);
      if constexpr (std::is_same_v<Result, GstFlowReturn>) return GST_FLOW_ERROR;
      return Result();
    }
  }

 private:
  friend Self;
  template <class, class, class>
  friend class element;

  object() = default;

  struct storage {
    Instance parent;
    Self* self;
  };

  static void initialise_class(gpointer type, gpointer /*data*/) {
    static_cast<GObjectClass*>(type)->finalize = [](GObject* instance) {
      delete &of(instance);
      reinterpret_cast<GObjectClass&>(inherited()).finalize(instance);
    };
    Self::define(*static_cast<Class*>(type));
  }

  static void initialise(GTypeInstance* instance, gpointer /*type*/) {
    auto* whole = reinterpret_cast<storage*>(instance);
    whole->self = new Self{&whole->parent};
  }
};

}  // namespace sensing_ipc::gstreamer
