# The simulator runs only where it was built.
SIM_MACHINE ?= native
$(call objects,$(SIM)): CODE += -march=$(SIM_MACHINE) -fno-math-errno -fno-trapping-math -ftree-vectorize
# Like the real driver, it keeps its state when a program closes it.
SIM_LIBS = -Wl,-z,nodelete

SIM_TESTS := $(filter $(BUILD)/tests/sim/%,$(TESTS))
$(SIM_TESTS): $(call objects,$(wildcard tests/sim/rig/*.c)) $(BUILD)/sim/libcuda.so.1
$(SIM_TESTS): TEST_LIBS += $(BUILD)/sim/libcuda.so.1 -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../../sim'
$(BUILD)/obj/tests/sim/rig/rig.o $(BUILD)/obj/tests/sim/test_triton.o: CODE += -DSOURCE_ROOT='"$(CURDIR)"'
$(BUILD)/tests/sim/test_tensor_cores: TEST_LIBS += -lz

# make triton  installs Triton (665 MB), without which test_triton is skipped
.PHONY: triton
export TRITON_ENV ?= $(abspath $(BUILD))/triton

triton: $(TRITON_ENV)/ready

$(TRITON_ENV)/ready: tests/sim/triton/requirements.txt
	$(call show,PIP,$(@D)) $(PYTHON) -m venv $(@D) && \
		$(@D)/bin/pip install --quiet --no-compile -r $< && touch $@

# NCCL's functions are in the driver, and dlsym finds them through this empty library.
sim: $(BUILD)/sim/libnccl.so.2
$(BUILD)/sim/libnccl.so.2: $(BUILD)/sim/libcuda.so.1
	$(call show,LINK) $(CC) -shared -nostdlib -o $@ \
		-Wl,-soname,$(@F),-rpath,'$$ORIGIN',-z,noexecstack,--no-as-needed $<
