#include "tools/shell.hpp"

namespace sensing_ipc::testing {
namespace {

TEST_CASE_FIXTURE(sandbox, "a short chaos run finds no torn frame, no hang and no leak") {
  const int kills = on_host() ? 400 : test_driver() == "gpu" ? 12 : 200;
  shell run{fmt::format("sensing_ipc_chaos --memory $MEMORY --kills {} --size 96x64 --shared-gpu",
                        kills)};
  CHECK(has(run.expect(0), "no torn frame"));
}

}  // namespace
}  // namespace sensing_ipc::testing
