BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
COMPILE = $(CC) -std=c11 -D_GNU_SOURCE -ffp-contract=off -fPIC -fvisibility=hidden -pthread \
	$(WARNINGS) -I. -Iinclude $(CPPFLAGS) $(CFLAGS)
LIBS = -ljansson -lm -ldl -pthread

LIBRARY = $(shell find graph ops fusion ptx cpu runtime -name '*.c')

$(BUILD)/libplait.a: $(LIBRARY:%.c=$(BUILD)/%.o)
	@rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
