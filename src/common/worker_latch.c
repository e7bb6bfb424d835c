/*-------------------------------------------------------------------------
 *
 * worker_latch.c
 *	  Finding out whether the background worker runs, and waking it.
 *
 * Backends leave work for our background worker in shared memory, and then set its latch.  The
 * worker stores a pointer to its PGPROC in shared memory, and backends read the pointer with no
 * lock.  A backend that sees an old value does no harm.  It either wakes some other process for
 * nothing, or leaves work that the next worker finds when it starts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/proc.h"

#include "common/shmem.h"
#include "common/worker_latch.h"

/* The worker's process, or NULL */
static PGPROC *volatile *worker;

static void
worker_exits(int code, Datum arg)
{
	*worker = NULL;
}

/* Record in shared memory that this process is the worker, until it exits. */
void
worker_latch_register(void)
{
	before_shmem_exit(worker_exits, (Datum) 0);
	*worker = MyProc;
	pg_memory_barrier();
}

/* Return the worker's process id, or 0 if it is not running. */
int
worker_latch_pid(void)
{
	const PGPROC *proc = *worker;

	return proc ? proc->pid : 0;
}

/* Wake the worker, if there is one.  It will see what the caller has written to shared memory. */
void
worker_latch_set(void)
{
	PGPROC *proc;

	pg_memory_barrier();
	proc = *worker;
	if (proc)
		SetLatch(&proc->procLatch);
}

static Size
worker_latch_size(void)
{
	return sizeof(PGPROC *);
}

static void
worker_latch_attach(void *memory, bool found)
{
	worker = memory;
}

void
worker_latch_init(void)
{
	static ShmemArea area = {"remote_wal worker", worker_latch_size, worker_latch_attach};

	shmem_register(&area);
}
