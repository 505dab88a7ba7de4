DETECTORS = anchors masks detr
DETECTOR_SOURCES := $(wildcard $(DETECTORS:%=examples/detection/%.c))
DETECTOR_PARTS := $(filter-out $(DETECTOR_SOURCES),$(wildcard examples/detection/*.c))
DETECTOR_PROGRAMS := $(DETECTOR_SOURCES:%.c=$(BUILD)/%)

all: $(DETECTOR_PROGRAMS)

$(DETECTOR_PROGRAMS): $(BUILD)/%: $(call objects,%.c $(DETECTOR_PARTS)) $(BUILD)/libplait.a
	$(call show,LINK) $(LINK) -lpng -lz $(LIBS)

.PHONY: detection
detection:
	@CC='$(CC)' tools/packages.sh demo
	+@$(submake) --silent $(BUILD)/plait $(DETECTOR_PROGRAMS) >&2
	@PLAIT_BUILD=$(abspath $(BUILD)) ONLY='$(or $(ONLY),$(DETECTORS))' \
		examples/detection/run.sh $(KEYS)
