sensing_ipc_add_test(wire_test SOURCES wire_test.cpp CORE)
