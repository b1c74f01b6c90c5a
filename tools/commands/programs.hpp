#pragma once

// The two programs share one compiled library, as each copy of the headers is slow to build.
namespace sensing_ipc::tools {

int run_sensing_ipc(int argc, char** argv);
int run_testsrc(int argc, char** argv);

}  // namespace sensing_ipc::tools
