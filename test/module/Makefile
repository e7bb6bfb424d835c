# Test-only C.  Never install this on a server that matters.

EXTENSION = remote_wal_test remote_wal_dependent
MODULE_big = remote_wal_test
OBJS = rebuild.o trap.o forge.o ending.o unseen.o job.o rare.o overwrite.o
DATA = remote_wal_test--1.sql remote_wal_dependent--1.sql
EXTRA_CLEAN = shim.so

PG_CPPFLAGS = -I../../src

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

vpath overwrite.c ../../src/common

all: shim.so

shim.so: shim.c
	$(CC) $(CFLAGS) -D_GNU_SOURCE -shared -fPIC -fvisibility=default -o $@ $<
