# sensing_ipc::kernels: the kernels of compute/, compiled once for every program that links it.
if(SENSING_IPC_HAS_KERNELS)
  add_library(sensing_ipc_kernel_objects OBJECT EXCLUDE_FROM_ALL
    "${PROJECT_SOURCE_DIR}/include/sensing_ipc/compute/kernels.cu")
  set_target_properties(sensing_ipc_kernel_objects PROPERTIES
    POSITION_INDEPENDENT_CODE ON CUDA_VISIBILITY_PRESET hidden)
  target_link_libraries(sensing_ipc_kernel_objects PRIVATE sensing_ipc)

  # The object itself, as the weak reference to it would take nothing from an archive.
  add_library(sensing_ipc_kernels INTERFACE)
  add_library(sensing_ipc::kernels ALIAS sensing_ipc_kernels)
  target_sources(sensing_ipc_kernels INTERFACE $<TARGET_OBJECTS:sensing_ipc_kernel_objects>)
  target_link_libraries(sensing_ipc_kernels INTERFACE sensing_ipc CUDA::cudart_static)
endif()

# sensing_ipc_opencv: the peer of the conversions' tests and benchmark. Debian has OpenCV's CMake
# package only with all of its modules.
if(SENSING_IPC_BUILD_TESTS OR SENSING_IPC_BUILD_BENCH)
  find_path(OPENCV_INCLUDE_DIR opencv2/imgproc.hpp PATH_SUFFIXES opencv4)
  find_library(OPENCV_CORE opencv_core)
  find_library(OPENCV_IMGPROC opencv_imgproc)
  if(OPENCV_INCLUDE_DIR AND OPENCV_CORE AND OPENCV_IMGPROC)
    add_library(sensing_ipc_opencv INTERFACE IMPORTED)
    target_include_directories(sensing_ipc_opencv INTERFACE "${OPENCV_INCLUDE_DIR}")
    target_link_libraries(sensing_ipc_opencv INTERFACE "${OPENCV_IMGPROC}" "${OPENCV_CORE}")
  endif()
endif()
