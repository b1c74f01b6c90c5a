sensing_ipc_add_test(ring_test SOURCES ring_test.cpp CORE)

# Not CORE: Relacy switches stacks and replaces operator new, which the sanitizers cannot follow.
find_path(RELACY_INCLUDE_DIR relacy/relacy.hpp)
if(RELACY_INCLUDE_DIR)
  sensing_ipc_add_test(ordering_test SOURCES ordering_test.cpp)
  target_include_directories(ordering_test SYSTEM PRIVATE "${RELACY_INCLUDE_DIR}")
  target_compile_options(ordering_test PRIVATE -O1 -fno-sized-deallocation -U_FORTIFY_SOURCE)
else()
  sensing_ipc_register_test(ordering_test
    COMMAND sh -c "echo 'skipped: it needs Relacy (relacy-dev)' && exit 77")
endif()
