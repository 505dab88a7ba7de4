$(COMMAND_TESTS): $(call objects,tests/train/files.c tests/train/spawn.c) | $(BUILD)/plait
