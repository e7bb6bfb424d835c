EXTENSION = remote_wal
MODULE_big = remote_wal
PGFILEDESC = "remote_wal - command ids in WAL and durable sequence values"

source_dir := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
VPATH = $(source_dir)
in_source = $(patsubst $(source_dir)/%,%,$(sort $(wildcard $(addprefix $(source_dir)/,$(1)))))

OBJS = $(patsubst %.c,%.o,$(call in_source,src/*.c src/*/*.c))
DATA = $(call in_source,sql/remote_wal--*.sql)

override PG_CPPFLAGS += -I$(source_dir)/src $(if $(RMGR_ID),-DREMOTE_WAL_RMGR_ID=$(RMGR_ID))
override PG_CFLAGS += -fvisibility=hidden

# No bitcode: JIT-inlined code could not link to this library's hidden symbols.
override with_llvm = no

# The library has to be preloaded, so the tests bring their own server.
test_server = --temp-config=$(source_dir)/test/preload.conf
REGRESS = $(basename $(notdir $(call in_source,expected/*.out)))
REGRESS_OPTS = --temp-instance=tmp_check $(test_server)
ISOLATION = $(basename $(notdir $(call in_source,test/specs/*.spec)))
ISOLATION_OPTS = --temp-instance=tmp_check_iso $(test_server) --inputdir=$(source_dir)/test

PG_CONFIG ?= pg_config

# These goals install what they need, PGXS included, so they must not need it.
runner_goals = demo test torture test-core test-ha test-packages coverage bench fuzz
package_goals = dist deb

ifeq ($(filter $(runner_goals) $(package_goals),$(MAKECMDGOALS)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(call in_source,src/*.h src/*/*.h) | object-folders

# The TAP tests load test-only C, which must not be installed in a real server.  So they run on a
# private copy of the server and of the extension that is installed in it.
ifeq ($(enable_tap_tests),yes)
installcheck: installcheck-tap
endif

.PHONY: installcheck-tap
installcheck-tap:
	@env PG_CONFIG='$(PG_CONFIG)' INSTALLED_CONFIG='$(bindir)/pg_config' $(source_dir)/test/run $@

.PHONY: object-folders
object-folders:
	@$(MKDIR_P) $(sort $(dir $(OBJS)))
endif

.PHONY: $(runner_goals) $(package_goals)
$(runner_goals):
	@exec env PG_CONFIG='$(PG_CONFIG)' $(source_dir)/test/run $@

release = $(EXTENSION)-$(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(source_dir)/$(EXTENSION).control)

# Both hold the last commit, not the working tree.
dist:
	git -C $(source_dir) archive --prefix=$(release)/ --output='$(CURDIR)/$(release).zip' HEAD

deb: dist
	$(source_dir)/debian/build $(release).zip
