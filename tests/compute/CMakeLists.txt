# Optimised in every build, as the vector code is what these tests are about.
sensing_ipc_add_test(convert_test SOURCES convert_test.cpp CORE)
sensing_ipc_add_test(histogram_test SOURCES histogram_test.cpp CORE)
target_compile_options(convert_test PRIVATE -O2)
target_compile_options(histogram_test PRIVATE -O2)

find_program(FFMPEG ffmpeg)
if(TARGET sensing_ipc_opencv AND FFMPEG)
  sensing_ipc_add_test(convert_peers_test SOURCES convert_peers_test.cpp
    LIBRARIES sensing_ipc_opencv)
  target_compile_definitions(convert_peers_test PRIVATE FFMPEG="${FFMPEG}")
else()
  sensing_ipc_register_test(convert_peers_test
    COMMAND sh -c "echo 'skipped: it needs OpenCV and ffmpeg' && exit 77")
endif()

sensing_ipc_add_test(stages_test SOURCES stages_test.cpp ASIO)

if(SENSING_IPC_HAS_CUDA)
  sensing_ipc_add_test(device_context_test SOURCES device_context_test.cpp ASIO CUDA CORE)
endif()

if(SENSING_IPC_HAS_KERNELS)
  sensing_ipc_add_test(compute_test GPU SOURCES convert_gpu_test.cpp histogram_gpu_test.cpp
    LIBRARIES sensing_ipc::kernels)
  target_link_libraries(stages_test PRIVATE sensing_ipc::kernels)
  sensing_ipc_register_test(stages_test GPU COMMAND stages_test)
endif()

# The examples check their own results. Each run has a folder of its own for their streams.
set(in_own_folder sh -c
  [[export SENSING_IPC_DIR=$(mktemp -d) && trap 'rm -r "$SENSING_IPC_DIR"' EXIT && "$0"]])
if(TARGET example_event_histograms)
  sensing_ipc_register_test(example_event_histograms
    COMMAND ${in_own_folder} $<TARGET_FILE:example_event_histograms>)
endif()
if(TARGET example_stereo_job)
  sensing_ipc_register_test(example_stereo_job GPU
    COMMAND ${in_own_folder} $<TARGET_FILE:example_stereo_job>)
endif()
