/*-------------------------------------------------------------------------
 *
 * flush.c
 *	  Flushing a record that nobody is waiting for yet.
 *
 * A window is renewed while the last one still has values, so that the new record
 * is on the standbys before any draw needs it.  The WAL writer would get to it too
 * late, so the worker flushes it.  If that fails to happen, a draw does it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "port/atomics.h"

#include "common/shmem.h"
#include "common/worker_latch.h"
#include "sequence/flush.h"

static pg_atomic_uint64 *wanted;

void
flush_soon(XLogRecPtr lsn)
{
	uint64 current = pg_atomic_read_u64(wanted);

	while (current < lsn && !pg_atomic_compare_exchange_u64(wanted, &current, lsn))
		;
	wakeup_worker();
}

/* For the worker */
void
flush_work(void)
{
	XLogFlush(pg_atomic_read_u64(wanted));
}

static Size
flush_size(void)
{
	return sizeof(pg_atomic_uint64);
}

static void
flush_attach(void *memory, bool found)
{
	wanted = memory;
	if (!found)
		pg_atomic_init_u64(wanted, InvalidXLogRecPtr);
}

void
flush_init(void)
{
	static ShmemArea area = {"remote_wal flush", flush_size, flush_attach};

	shmem_register(&area);
}
