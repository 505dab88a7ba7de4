# Only the parsers and what they lean on are instrumented. The rest comes from the usual build, so
# CI can afford to build the targets and run their seeds.

.PHONY: fuzz fuzz-programs

DURATION ?= 300
FUZZ_CC ?= clang
FUZZ_FLAGS = -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZED = $(call files,train/data train/settings ops/text runtime/safetensors,*.c) runtime/store.c \
	runtime/file.c runtime/heap.c graph/arena.c graph/base.c graph/table.c graph/text.c
FUZZ_NAMES = $(or $(ONLY),$(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c)))
FUZZERS = $(FUZZ_NAMES:%=$(BUILD)/fuzz/%/fuzzer)
fuzz_objects = $(1:%.c=$(BUILD)/obj/fuzz/%.o)

$(BUILD)/obj/fuzz/%.o: %.c tests/fuzz/fuzz.mk
	$(call show,CC,$<) $(FUZZ_CC) $(LANGUAGE) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link \
		-ffp-contract=off -MMD -MP -c $< -o $@

$(BUILD)/fuzz/rest.a: $(call fuzz_objects,$(FUZZED)) $(call objects,$(filter-out \
		$(FUZZED) train/main.c,$(COMMAND) $(LIBRARY)) \
		tests/support/check.c tests/train/files.c tests/train/pictures.c)
	$(call show,AR) rm -f $@ && $(AR) rcs $@ $^

.PRECIOUS: $(BUILD)/obj/fuzz/%.o
$(BUILD)/fuzz/%/fuzzer: $(call fuzz_objects,tests/fuzz/fuzz_%.c tests/fuzz/harness.c) \
		$(BUILD)/fuzz/rest.a
	$(call show,LINK) $(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer -Wl,--gc-sections -o $@ $^ \
		-lcmocka $(filter-out -ljemalloc,$(COMMAND_LIBS)) $(LIBS)

fuzz-programs: $(FUZZERS)
	@:

fuzz:
	@CC='$(CC)' tools/packages.sh fuzz
	+@$(submake) fuzz-programs
	@printf '%s\n' $(FUZZERS) | xargs -n 1 -P $(JOBS) tests/fuzz/run.sh $(DURATION)
