PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share

TARBALL = $(BUILD)/plait-$(VERSION).tar.gz
INSTALLED = $(BUILD)/libplait.a $(BUILD)/libplait.so $(BUILD)/plait

quoted = '$(subst ','\'',$1)'
environment = $(foreach name,$1,$(name)=$(call quoted,$($(name))))

.PHONY: install uninstall dist deb

install deb: $(INSTALLED)

install uninstall:
	@$(call environment,BUILD VERSION SONAME LIBS DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR DATADIR) \
		packaging/install.sh $@

dist:
	@test -e .git || { echo "dist: this needs a git checkout." >&2; exit 1; }
	@git diff --quiet HEAD || echo "The tarball leaves out what is not committed." >&2
	$(call show,PACK,$(TARBALL)) mkdir -p $(BUILD) && \
		git archive --prefix=plait-$(VERSION)/ -o $(TARBALL) HEAD

deb:
	@$(call environment,BUILD VERSION SONAME LIBS) packaging/deb.sh

.PHONY: test-library test-install

test-library test-install: test-%:
	@CC='$(CC)' tools/packages.sh package
	+@$(submake) all
	@PLAIT_BUILD=$(abspath $(BUILD)) PLAIT_CACHE_DIR=$(TEST_CACHE) JOBS=$(JOBS) \
		VERSION=$(VERSION) tests/package/$*.sh
