cmake_minimum_required(VERSION 3.22...3.31)
project(sensing_ipc VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Sensor frames between processes, in GPU or host memory, without copies")

option(SENSING_IPC_CUDA "Offer the CUDA backend if there is a CUDA Toolkit" ON)
option(SENSING_IPC_KERNELS "Compile our .cu files if there is an nvcc" ${PROJECT_IS_TOP_LEVEL})
option(SENSING_IPC_BUILD_TOOLS "Build the command-line tools" ${PROJECT_IS_TOP_LEVEL})
option(SENSING_IPC_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(SENSING_IPC_BUILD_BENCH "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(SENSING_IPC_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SENSING_IPC_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(SENSING_IPC_WERROR "Make warnings in our own targets errors" OFF)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

add_library(sensing_ipc INTERFACE)
add_library(sensing_ipc::sensing_ipc ALIAS sensing_ipc)
target_include_directories(sensing_ipc INTERFACE "${PROJECT_SOURCE_DIR}/include")
sensing_ipc_require(asio fmt)
sensing_ipc_add_usage_requirements(sensing_ipc)
message(STATUS "sensing_ipc: CUDA backend ${SENSING_IPC_HAS_CUDA}")

include(cmake/kernels.cmake)
include(cmake/own_targets.cmake)
include(cmake/compute.cmake)
if(SENSING_IPC_INSTALL)
  include(cmake/install.cmake)
endif()

if(SENSING_IPC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
