# The record codec on its own, without a server.

PG_CONFIG ?= pg_config
FUZZ_SECONDS ?= 600

# The server's headers may lack a file that the test runner supplies.
includes = -I../../src -isystem $(shell $(PG_CONFIG) --includedir-server) \
	-isystem $(shell $(PG_CONFIG) --includedir) -I$(shell $(PG_CONFIG) --bindir)/../compat
flags = -D_GNU_SOURCE -O2 -g -Wall $(COPT) $(includes)
codec = $(patsubst %,../../src/wal/%_record.c,sidecar command user file) check.c

roundtrip: roundtrip.c $(codec)
	gcc $(flags) -o $@ $^

fuzzer: fuzz.c $(codec)
	clang $(flags) -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -o $@ $^

.PHONY: fuzz
fuzz: fuzzer
	./fuzzer -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -verbosity=0 -print_final_stats=1
