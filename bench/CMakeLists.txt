add_subdirectory(chaos)
add_subdirectory(compute)
