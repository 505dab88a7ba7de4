.PHONY: coverage

# Only the product counts its lines. Threads may lose counts, but never all of a line's.
ifdef COVERAGE
$(call objects,$(LIBRARY) $(COMMAND)): INSTRUMENT = --coverage -fprofile-update=single
$(call objects,$(LIBRARY) $(COMMAND)): override CFLAGS += -O1
override LDFLAGS += --coverage
endif

# The code cache starts empty, since a hit would skip the lines that compile.
coverage:
	@CC='$(CC)' tools/packages.sh coverage
	@rm -rf $(BUILD)/$@/cache $(call files,$(BUILD)/$@,*.gcda)
	+@$(submake) test COVERAGE=1 BUILD=$(BUILD)/$@ TEST_CACHE=$(abspath $(BUILD))/$@/cache
	@tests/coverage/report.sh $(BUILD)/$@
