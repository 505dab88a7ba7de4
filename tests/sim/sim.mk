# The simulator runs only where it was built.
$(call objects,$(SIM)): CODE += -march=native -fno-math-errno -fno-trapping-math
# Like the real driver, it keeps its state when a program closes it.
SIM_LIBS = -Wl,-z,nodelete

SIM_TESTS := $(filter $(BUILD)/tests/sim/%,$(TESTS))
$(SIM_TESTS): $(call objects,$(wildcard tests/sim/rig/*.c)) $(BUILD)/sim/libcuda.so.1
$(SIM_TESTS): TEST_LIBS += $(BUILD)/sim/libcuda.so.1 -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../../sim'
$(BUILD)/obj/tests/sim/rig/rig.o: CODE += -DSOURCE_ROOT='"$(CURDIR)"'
