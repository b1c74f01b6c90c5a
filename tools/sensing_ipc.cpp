#include "commands/programs.hpp"

int main(int argc, char** argv) { return sensing_ipc::tools::run_sensing_ipc(argc, argv); }
