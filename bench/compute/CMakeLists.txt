if(TARGET sensing_ipc_opencv)
  add_executable(bench_convert_cpu convert_cpu.cpp)
  target_link_libraries(bench_convert_cpu PRIVATE sensing_ipc::sensing_ipc sensing_ipc_opencv)
endif()
