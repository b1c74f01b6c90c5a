#include "sensing_ipc/subscriber.hpp"

#include "frame.hpp"
#include "module.hpp"
#include "sensing_ipc/inspect.hpp"

namespace sensing_ipc::python {
namespace {

class python_subscriber {
 public:
  python_subscriber(const std::string& name, const std::string& mode, std::int64_t depth,
                    std::int64_t max_held, bool reconnect, std::optional<layout> frames,
                    nb::object metadata, const std::optional<std::string>& memory, int gpu,
                    const std::string& wait, seconds silence_timeout, std::string label,
                    nb::handle stream, nb::handle on_event)
      : stream_{to_stream(stream)}, maker_{metadata}, may_copy_{to_memory(memory).has_value()} {
    subscriber_options options{.delivery = parse<delivery>(mode),
                               .depth = to_size(depth),
                               .max_held = to_size(max_held),
                               .reconnect = reconnect,
                               .layout = frames,
                               .memory = to_memory(memory),
                               .gpu = gpu,
                               .wait = parse<wait_mode>(wait),
                               .silence_timeout = to_duration(silence_timeout),
                               .name = std::move(label),
                               .on_event = to_event_handler(on_event)};
    if (!metadata.is_none()) {
      options.metadata = to_metadata_type(metadata);
      options.metadata->format.clear();  // One struct has many spellings: `maker_` compares fields.
    }
    source_ = make_without_gil<subscriber<any_memory>>(name, std::move(options));
  }

  subscriber<any_memory>* operator->() const { return source_.get(); }

  received_frame receive(seconds timeout, nb::handle stream) {
    const stream_choice chosen = to_stream(stream, stream_);
    warn_of_host_writes();
    auto taken = collecting_garbage_at(errc::hold_limit, [&] {
      return wait_interruptibly(timeout,
                                [&](auto slice) { return source_->try_receive_for(slice); });
    });
    return maker_.make(taken ? std::move(*taken) : source_->receive({}), chosen);
  }

  std::optional<received_frame> latest(nb::handle stream) {
    const stream_choice chosen = to_stream(stream, stream_);
    warn_of_host_writes();
    auto taken = collecting_garbage_at(errc::hold_limit, [&] {
      return without_gil_if(may_copy_, [&] { return source_->try_receive(); });
    });
    if (!taken) return std::nullopt;
    return maker_.make(std::move(*taken), chosen);
  }

  void close() {
    close_endpoint(*source_);
    warn_of_host_writes();
    warn_of_gpu_writes();
  }

 private:
  stream_choice stream_;
  frame_maker maker_;
  bool may_copy_;
  std::shared_ptr<subscriber<any_memory>> source_;
};

}  // namespace

void bind_subscriber(nb::module_& module) {
  bind_frame(module);
  using self_type = const python_subscriber&;
  nb::class_<python_subscriber>(module, "Subscriber")
      .def(nb::init<const std::string&, const std::string&, std::int64_t, std::int64_t, bool,
                    std::optional<layout>, nb::object, const std::optional<std::string>&, int,
                    const std::string&, seconds, std::string, nb::handle, nb::handle>(),
           "name"_a, "delivery"_a, "depth"_a, "max_held"_a, "reconnect"_a, "layout"_a.none(),
           "metadata"_a.none(), "memory"_a.none(), "gpu"_a, "wait"_a, "silence_timeout"_a.none(),
           "label"_a, "stream"_a.none(), "on_event"_a.none())
      .def("receive", &python_subscriber::receive, "timeout"_a = nb::none(), nb::kw_only(),
           "stream"_a = nb::none(), "Wait for the next frame.")
      .def("latest", &python_subscriber::latest, nb::kw_only(), "stream"_a = nb::none(),
           "The next frame, or None if there is none. Never blocks.")
      .def("close", &python_subscriber::close)
      .def("fileno", [](self_type self) { return self->fd(); })
      .def("statistics", [](self_type self) { return to_python(self->statistics()); })
      .def_prop_ro("name", [](self_type self) { return self->stream(); })
      .def_prop_ro("path", [](self_type self) { return self->path(); })
      .def_prop_ro("state", [](self_type self) { return to_string(self->state()); })
      .def_prop_ro("layout", [](self_type self) { return self->layout(); });

  module.def("list_streams", [] { return without_gil(list_streams); });
  module.def("inspect", [](const std::string& name, seconds timeout) {
    return to_python(without_gil([&] { return inspect(name, to_duration(timeout)); }));
  });
  module.def(
      "wait_for_cleanup",
      [](seconds timeout) { return wait_interruptibly(timeout, wait_for_cleanup); },
      "timeout"_a.none() = 10.0);
}

}  // namespace sensing_ipc::python
