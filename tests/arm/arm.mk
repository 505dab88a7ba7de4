# The tests for aarch64, cross-compiled and run under qemu-user. So is the code that they generate.
.PHONY: test-arm

ARM = $(abspath $(BUILD))/arm
SLOW_EMULATED = runtime/test_repeat runtime/test_standalone

$(ARM)/sysroot/ready: tests/arm/sysroot.sh
	$(call show,APT,$(BUILD)/arm/sysroot) $< $(@D) && touch $@

test-arm:
	@CC='$(CC)' tools/packages.sh arm
	+@$(MAKE) --silent $(ARM)/sysroot/ready
	+@ARM_ROOT=$(ARM)/sysroot ARM_CLANG=$$(command -v clang) PATH=$(CURDIR)/tests/arm/bin:$$PATH \
		$(submake) run-tests BUILD=$(BUILD)/arm TEST_CACHE=$(ARM)/cache CC=cc \
		$(foreach tool,AR LD OBJCOPY,$(tool)=aarch64-linux-gnu-$($(tool))) \
		CFLAGS='$(CFLAGS) -Werror' SIM_MACHINE=armv8-a ONLY='$(or $(ONLY),cpu/ runtime/)' \
		EXCEPT='$(EXCEPT) $(if $(ONLY),,$(SLOW_EMULATED))'
