/*-------------------------------------------------------------------------
 *
 * worker_latch.c
 *	  Whether the background worker runs, and waking it.
 *
 * There are no locks.  A stale answer wakes some other process for nothing, or
 * leaves work that the next worker finds when it starts.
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

void
wakeup_register_worker(void)
{
	before_shmem_exit(worker_exits, (Datum) 0);
	*worker = MyProc;
	pg_memory_barrier();
}

/* 0 if there is none */
int
wakeup_worker_pid(void)
{
	const PGPROC *proc = *worker;

	return proc ? proc->pid : 0;
}

void
wakeup_worker(void)
{
	PGPROC *proc;

	pg_memory_barrier();
	proc = *worker;
	if (proc)
		SetLatch(&proc->procLatch);
}

static Size
wakeup_size(void)
{
	return sizeof(PGPROC *);
}

static void
wakeup_attach(void *memory, bool found)
{
	worker = memory;
}

void
wakeup_init(void)
{
	static ShmemArea area = {"remote_wal worker", wakeup_size, wakeup_attach};

	shmem_register(&area);
}
