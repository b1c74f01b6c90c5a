sensing_ipc_require(CLI11)

add_executable(sensing_ipc_chaos main.cpp)
target_link_libraries(sensing_ipc_chaos PRIVATE sensing_ipc_pattern CLI11::CLI11)
