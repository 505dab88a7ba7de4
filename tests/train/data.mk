$(patsubst %,$(BUILD)/tests/train/test_%,arrays sources loader data ranks captions clip): \
	$(call objects,tests/train/samples.c)
