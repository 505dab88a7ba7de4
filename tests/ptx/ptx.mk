PTX_HELPERS := $(call objects,$(filter-out tests/ptx/test_%,$(wildcard tests/ptx/*.c)))
$(filter $(BUILD)/tests/ptx/%,$(TESTS)): $(PTX_HELPERS) | $(BUILD)/sim/libcuda.so.1

$(BUILD)/gpu-report: $(PTX_HELPERS) $(BUILD)/internal.a $(call objects, \
		$(wildcard tests/ptx/report/*.c tests/support/*.c) $(filter-out train/main.c,$(COMMAND)))
	$(call show,LINK) $(LINK) -lcmocka $(COMMAND_LIBS) $(LIBS)

.PHONY: gpu-report
gpu-report: $(BUILD)/gpu-report sim triton
	@PLAIT_BUILD=$(abspath $(BUILD)) $< $(WORKLOADS) $(KEYS)

FORM_TESTS := $(filter $(BUILD)/tests/ptx/test_forms%,$(TESTS))
$(FORM_TESTS): $(call objects,$(wildcard tests/ptx/forms/*.c))
$(FORM_TESTS): TEST_LIBS += -Wl,--wrap=ptx_list_choices

# These stand between the product and the driver.
$(BUILD)/tests/ptx/test_planted: TEST_LIBS += -Wl,--wrap=dlsym
$(BUILD)/tests/ptx/test_forms_planted: TEST_LIBS += -Wl,--wrap=gpu_load_module
$(BUILD)/tests/ptx/test_vetting $(BUILD)/tests/ptx/test_tuning: TEST_LIBS += -Wl,--wrap=gpu_load_module
