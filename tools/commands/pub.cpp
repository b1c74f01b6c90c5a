#include <cstdint>
#include <memory>
#include <stdexcept>
#include <utility>

#include "commands/commands.hpp"
#include "commands/publishing.hpp"
#include "support/frame_writer.hpp"
#include "support/standard_io.hpp"

namespace sensing_ipc::tools {
namespace {

void publish_input(const publishing_arguments& given) {
  prepare_for_frames(STDIN_FILENO, "standard input is a terminal. Pipe raw frames in");
  publisher<any_memory> source = open_publisher(given);
  frame_writer writer{source};
  await_subscribers(source, given.wait_for);

  metronome beat{given.fps};
  std::size_t bytes_read = 0;
  const auto read_frame = [&](const view<host_memory>& image) {
    bytes_read = read_input({image.data(), image.size()});
    return bytes_read == image.size() && beat.wait();
  };
  std::uint64_t published = 0;
  while (auto slot = await_loan(source)) {
    if (!writer.write(std::move(*slot), read_frame)) break;
    ++published;
  }
  const layout frames = source.layout();
  source.close();
  say("published {} frames", published);
  if (bytes_read == 0 || stop_requested) return;
  throw std::runtime_error{fmt::format(
      "the input ended {} bytes into a frame of {} bytes ({}), which was not published. Check "
      "--format and --size",
      bytes_read, frames.size_bytes(), to_string(frames))};
}

}  // namespace

void define_pub(CLI::App& app) {
  const auto given = std::make_shared<publishing_arguments>();
  app.add_option("STREAM", given->stream, "A name, or the path of a socket")->required();
  add_enum(app, "--format", given->format, "Any pixel format")->default_str("")->required();
  add_size(app, given->size, "In pixels")->required();
  given->add_to(app);
  app.callback([given] { publish_input(*given); });
}

}  // namespace sensing_ipc::tools
