# make           the libraries, the command and the examples, in build/; installs nothing
# make install   into PREFIX (/usr/local), under DESTDIR if given; make uninstall undoes it
# make dist      a source tarball of the last commit, in build/; make deb builds a Debian package
# make demo      trains BYOL on Fashion-MNIST; installs the system packages that it lacks
# make methods   trains every method likewise, and tables its accuracy; ONLY="byol mae" picks some
# make detection  pretrains an encoder, and trains three detectors from it; ONLY=anchors picks some
# make test      runs the tests; installs likewise. ONLY=fusion picks those whose path matches,
#                and EXCEPT=sim/ leaves those out
# make soak      the same, with thousands of random cases
# make asan      the tests under AddressSanitizer and UBSan; PRODUCT_ONLY=1 spares the simulator
# make coverage  the tests with gcov; fails if they run under 90% of the library's lines
# make tsan      the tests of threads under ThreadSanitizer
# make test-arm  the tests of cpu/ and runtime/ for aarch64, under qemu; ONLY picks others
# make fuzz      each parser under libFuzzer, for DURATION seconds (300); ONLY=config picks some
# make test-library  exports, globals, the headers from C and C++, and the examples
# make test-install  installs from the tarball, the .deb and a clone, and trains with each
# make abi       refuses a break of the recorded interface; make abi-record records it anew
# make lint      format, static analysis, warnings and folder rules; FILES="a.c b.h" picks files,
#                and QUICK=1 analyses less deeply
# make format    reformats in place; takes FILES too
# make bench-data  times a folder of JPEGs on its way to BYOL's views, here and in PyTorch
# make sim       the simulated CUDA driver
# make gpu-report  the workloads' PTX, assembled and simulated; WORKLOADS and KEYS pick some
# make gpu-bundle  a folder to copy to a machine with a GPU; its run.sh checks and times the card
# python/python.mk lists the targets of the Python package, and make parity.
# V=1 shows each command, and JOBS=1 keeps demo, tests and lint to one core.

BUILD ?= build
CFLAGS ?= -O2 -g
JOBS ?= $(shell nproc 2>/dev/null || echo 1)
OBJCOPY ?= objcopy

VERSION := $(shell sed -n 's/.*define PLAIT_VERSION "\(.*\)"/\1/p' include/plait/base.h)
SONAME := libplait.so.$(firstword $(subst ., ,$(VERSION)))

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all demo methods gpu-bundle objects test soak asan tsan test-programs run-tests sim lint \
	format clean

show = $(if $(V),,@printf '  %-5s %s\n' $1 $(or $2,$@);) mkdir -p $(@D);
submake = $(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
files = $(sort $(if $(wildcard $1),$(shell find $(wildcard $1) -name '$2')))
objects = $(1:%.c=$(BUILD)/obj/%.o)

# ---- Flags ----

LANGUAGE = -std=c11 -D_GNU_SOURCE -I. -Iinclude -I$(BUILD)/generated -pthread
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
CODE = -ffp-contract=off -fPIC -ffunction-sections -fvisibility=hidden
LIBS = -ljansson -lutf8proc -lm -ldl -pthread
COMMAND_LIBS = -lyaml -larchive -ltiff -ljpeg -lwebpdemux -lwebp -lexif -lpng -lz

# A sanitizer brings its own allocator.
ifdef SANITIZE
INSTRUMENT = -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
else
LANGUAGE += -DPLAIT_JEMALLOC
COMMAND_LIBS += -ljemalloc
endif

COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CODE) $(INSTRUMENT) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(INSTRUMENT) $(CFLAGS) -Wl,--gc-sections $(LDFLAGS) -o $@ \
	$(filter %.o,$^) $(filter %.a,$^)

# ---- The product ----

LIBRARY := $(call files,graph ops fusion ptx cpu runtime,*.c)
COMMAND := $(call files,train,*.c)
MPI_EXAMPLE = examples/own_communicator.c
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(filter-out $(MPI_EXAMPLE),$(wildcard examples/*.c)))

all: $(BUILD)/libplait.a $(BUILD)/libplait.so $(BUILD)/plait $(EXAMPLES)

# The warnings are also kept, so that make lint need not compile everything again to see them.
$(BUILD)/obj/%.o: %.c Makefile
	$(call show,CC,$<) $(COMPILE) -MMD -MP -c $< -o $@ 2>$(@:.o=.warnings); \
		status=$$?; cat $(@:.o=.warnings) >&2; exit $$status

# At -O2 alone, gcc leaves loops of unknown length scalar.
$(call objects,train/data/image/resize.c train/data/image/tiff.c train/data/picture.c): \
	CODE += -ftree-vectorize

# Some C is compiled into the library as text: the helpers of kernels, and of a standalone step.
TEXTS = $(patsubst %,$(BUILD)/generated/%.bytes,cpu/prelude runtime/draw runtime/standalone_c \
	runtime/standalone_h train/report/style)
$(BUILD)/generated/cpu/prelude.bytes: cpu/vectors.inc cpu/tiles.inc
$(BUILD)/generated/runtime/draw.bytes: graph/hash.c runtime/draw.c
$(BUILD)/generated/runtime/standalone_c.bytes: runtime/standalone_c.inc
$(BUILD)/generated/runtime/standalone_h.bytes: runtime/standalone_h.inc
$(BUILD)/generated/train/report/style.bytes: train/report/style.css
$(TEXTS):
	$(call show,EMBED) sed '/^#include "[a-z]*\//d' $^ | od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g' > $@
$(call objects,cpu/emit.c runtime/standalone.c train/report/report.c) lint: $(TEXTS)

# In one object the internal names can be made local, so that they never clash with a program's.
$(BUILD)/obj/libplait.o: $(call objects,$(LIBRARY))
	$(call show,LINK) $(LD) -r -o $@ $^ && $(OBJCOPY) --localize-hidden $@

# Tests reach the internal names through an archive of their own.
$(BUILD)/libplait.a: $(BUILD)/obj/libplait.o
$(BUILD)/internal.a: $(call objects,$(LIBRARY))
$(BUILD)/libplait.a $(BUILD)/internal.a:
	$(call show,AR) rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/libplait.so.$(VERSION): $(call objects,$(LIBRARY))
	$(call show,LINK) $(LINK) -shared -Wl,-soname,$(SONAME) $(LIBS)

$(BUILD)/libplait.so: $(BUILD)/libplait.so.$(VERSION)
	$(call show,LN) ln -sf $(<F) $(@D)/$(SONAME) && ln -sf $(SONAME) $@

$(BUILD)/plait: $(call objects,$(COMMAND)) $(BUILD)/libplait.a
	$(call show,LINK) $(LINK) $(COMMAND_LIBS) $(LIBS)

$(EXAMPLES): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libplait.a
	$(call show,LINK) $(LINK) $(LIBS)

demo methods:
	@CC='$(CC)' tools/packages.sh demo
	+@$(submake) --silent $(BUILD)/plait >&2
	@PLAIT_BUILD=$(abspath $(BUILD)) ONLY='$(ONLY)' tools/$@.sh $(KEYS)

# The bundle's command takes nothing but glibc and the driver from the machine that it runs on.
# libtiff's own codecs vary with the distribution, and one of them is C++. libarchive's reader of
# zip files brings in Nettle and bzip2. JBIG is left out, as its library is under the GPL.
GLIBC = -lm -ldl -pthread
PORTABLE_LIBS = $(filter-out $(GLIBC) -lpthread -ljbig,$(COMMAND_LIBS) $(LIBS) -lstdc++ -lnettle -lbz2 \
	$(shell pkg-config --static --libs-only-l libtiff-4 libwebp))
$(BUILD)/plait-portable: $(call objects,$(COMMAND) tools/no_jbig.c) $(BUILD)/libplait.a
	$(call show,LINK) $(LINK) -static-libgcc -Wl,-Bstatic,--start-group $(PORTABLE_LIBS) \
		-Wl,--end-group,-Bdynamic $(GLIBC)

$(BUILD)/gpu-bundle/run.sh: $(BUILD)/plait-portable $(wildcard tools/gpu-* bench/peer_*.py)
	$(call show,PACK,$(@D)) tools/gpu-bundle.sh $< $(@D)

gpu-bundle: $(BUILD)/gpu-bundle/run.sh
	@echo "Copy $(<D) ($$(du -sh $(<D) | cut -f 1)) to the machine with the GPU, and start run.sh."

clean:
	rm -rf $(BUILD)

include packaging/packaging.mk
-include examples/detection/detection.mk

# ---- Tests ----

# The command's tests are the longest, and start first.
TEST_SOURCES := $(wildcard tests/train/test_*.c) \
	$(filter-out tests/train/%,$(wildcard tests/*/test_*.c))
TESTS := $(TEST_SOURCES:%.c=$(BUILD)/%)
matching = $(foreach test,$(TESTS),$(if $(strip \
	$(foreach part,$1,$(findstring $(part),$(test:$(BUILD)/%=%)))),$(test)))
CHOSEN = $(filter-out $(call matching,$(EXCEPT)),$(call matching,$(or $(ONLY),tests/)))
SIM := $(filter-out tests/sim/test_%,$(wildcard tests/sim/*.c))

$(TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(call objects,$(wildcard tests/support/*.c)) $(BUILD)/internal.a
	$(call show,LINK) $(LINK) $(QUICK_LINKER) -lcmocka $(TEST_LIBS) $(LIBS)

# Building a test program must not take longer than running it.
QUICK_LINKER := $(shell $(CC) -fuse-ld=gold -Wl,--version >/dev/null 2>&1 && echo -fuse-ld=gold)
$(call objects,$(TEST_SOURCES)): override CFLAGS += -O1

COMMAND_TESTS := $(filter $(BUILD)/tests/train/%,$(TESTS))
$(COMMAND_TESTS): $(call objects,$(filter-out train/main.c,$(COMMAND)))
$(COMMAND_TESTS): TEST_LIBS += $(COMMAND_LIBS)

# Most of a sanitized run's time goes to the simulator and the interpreter, which are not the product.
ifdef PRODUCT_ONLY
$(call objects,$(SIM) tests/support/interpreter.c): INSTRUMENT =
$(call objects,$(SIM) tests/support/interpreter.c): override CFLAGS += -O2
endif

sim: $(BUILD)/sim/libcuda.so.1

$(BUILD)/sim/libcuda.so.1: $(call objects,$(SIM))
	$(call show,LINK) $(LINK) -shared -Wl,-soname,$(@F) -Wl,-Bsymbolic $(SIM_LIBS) -lm -pthread

# A folder of tests may add rules of its own.
-include $(wildcard tests/*/*.mk)

# Sanitized builds generate the same code, so they share it.
export TEST_CACHE ?= $(abspath $(BUILD))/cache

# The tests of threads need nothing but the library.
test-programs: $(if $(filter thread,$(SANITIZE)),,all sim) $(CHOSEN)
	@:

test:
	@CC='$(CC)' tools/packages.sh test
	+@$(submake) run-tests

run-tests: test-programs
	@PLAIT_BUILD=$(abspath $(BUILD)) PLAIT_CACHE_DIR=$(TEST_CACHE) JOBS=$(JOBS) \
		tools/run-tests.sh $(CHOSEN)

soak:
	@PLAIT_SOAK=1 $(MAKE) test

# GOAL=test-programs only builds them.
sanitized = $(submake) $(or $(GOAL),test) BUILD=$(BUILD)/$@ CFLAGS='-O1 $(filter -g%,$(CFLAGS))'

asan:
	+@$(sanitized) SANITIZE=address,undefined

tsan:
	+@$(sanitized) SANITIZE=thread ONLY='runtime/test_pool runtime/test_engines'

# ---- Lint ----

FOLDERS = include graph ops fusion ptx cpu runtime train examples tests bench tools packaging
FILES ?= $(call files,$(FOLDERS),*.[ch]) $(call files,$(FOLDERS),*.[ch]pp) \
	$(call files,$(FOLDERS),*.py) \
	$(call files,$(FOLDERS),*.sh) $(wildcard .ci/run)

MPI_HEADERS = $(addprefix -isystem,$(shell mpicc --showme:incdirs 2>/dev/null))
LINTED = $(filter-out $(if $(MPI_HEADERS),,$(MPI_EXAMPLE)),$(FILES))
$(call objects,$(MPI_EXAMPLE)): CODE += $(MPI_HEADERS)

objects: $(call objects,$(filter %.c,$(LINTED)))
	@:

lint:
	+@$(submake) objects
	@QUICK=$(QUICK) FLAGS='$(LANGUAGE) $(WARNINGS) $(MPI_HEADERS)' OBJECTS=$(BUILD)/obj JOBS=$(JOBS) \
		tools/lint.sh $(LINTED)

format:
	@clang-format -i $(filter %.c %.h %.cpp %.hpp,$(FILES))

-include python/python.mk
-include bench/data.mk
-include $(call files,$(BUILD)/obj,*.d)
