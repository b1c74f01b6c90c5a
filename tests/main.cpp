#include <doctest/doctest.h>

#include "gpu_probe.hpp"

int main(int argc, char** argv) {
  if (sensing_ipc::testing::gpu_wanted_but_missing()) return sensing_ipc::testing::skipped;
  if (sensing_ipc::testing::before_tests != nullptr) sensing_ipc::testing::before_tests();
  return doctest::Context{argc, argv}.run();
}
