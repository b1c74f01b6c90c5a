sensing_ipc_add_test(pacer_test SOURCES pacer_test.cpp CORE)
