# Optimised in every build, as the vector code is what these tests are about.
sensing_ipc_add_test(convert_test SOURCES convert_test.cpp CORE)
target_compile_options(convert_test PRIVATE -O2)

find_program(FFMPEG ffmpeg)
if(TARGET sensing_ipc_opencv AND FFMPEG)
  sensing_ipc_add_test(convert_peers_test SOURCES convert_peers_test.cpp
    LIBRARIES sensing_ipc_opencv)
  target_compile_definitions(convert_peers_test PRIVATE FFMPEG="${FFMPEG}")
else()
  sensing_ipc_register_test(convert_peers_test
    COMMAND sh -c "echo 'skipped: it needs OpenCV and ffmpeg' && exit 77")
endif()

if(SENSING_IPC_HAS_KERNELS)
  sensing_ipc_add_test(compute_gpu_test GPU SOURCES convert_gpu_test.cpp
    LIBRARIES sensing_ipc::kernels)
endif()
