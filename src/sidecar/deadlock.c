/*-------------------------------------------------------------------------
 *
 * deadlock.c
 *	  Breaking deadlocks that run through a kept pin.
 *
 * A backend keeps changed pages pinned until their sidecars are written, and may wait for a lock
 * meanwhile.  An aggressive VACUUM that must freeze such a page waits until all other pins on it
 * are gone.  If the backend in turn waits for the VACUUM, directly or not, they are deadlocked,
 * and the server's deadlock detector does not see it, because it knows nothing of waits for pins.
 *
 * So our background worker checks for such cycles, once every deadlock_timeout.  It follows waits
 * for locks, for safe snapshots and for kept pins, from the pin's holder back to the VACUUM.  Only
 * kept pins are listed in shared memory (see pins.c), so a cycle through any other pin is not
 * found.
 *
 * We break a cycle by cancelling the VACUUM, which unlike the other members has no transaction's
 * changes to lose.  We do that only if two checks in a row find it in a cycle.  One is not enough,
 * because the waits are not all read at the same instant, and because the server cancels an
 * ordinary autovacuum by itself when it blocks a lock.
 *
 * Only the background worker runs this code.  It reads the lists of pins and the PGPROCs without a
 * lock, and a buffer's waiter under the buffer header's spinlock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "utils/array.h"
#include "utils/backend_status.h"
#include "utils/fmgrprotos.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/stats.h"
#include "common/worker_latch.h"
#include "compat.h"
#include "sidecar/deadlock.h"
#include "sidecar/pins.h"

/* A process that waits for a page on which another keeps a pin */
typedef struct PinWait
{
	int waiter; /* process ids */
	int holder;
	Buffer buffer;
	BlockNumber block;
	Oid relid;
	Oid database;
} PinWait;

/*
 * A process, as one search sees it.  What it waits for is read without a lock.  That is good
 * enough, because the waits of deadlocked processes do not change.
 */
typedef struct Process
{
	int pid;			   /* the hash key */
	LOCKMODE awaited_mode; /* NoLock unless it is in a lock's queue */
	uint64 waiting_since;
	bool awaits_snapshot;
	bool in_parallel_group;

	bool reached;						/* does the VACUUM wait for it, directly or not? */
	bool blockers_reached;				/* there is no need to ask whom it waits for */
	const struct Process *reached_from; /* the process that waits for this one */
} Process;

/* A search for the processes that one VACUUM waits for, directly or not */
typedef struct Search
{
	MemoryContext context;
	HTAB *processes;
	List *reached; /* the processes that have been reached */
} Search;

/* The PinWaits that the previous check found in cycles, and the memory that holds them */
static MemoryContext last_check;
static List *suspects;

/* When we last checked, and whether we sleep until a backend keeps a pin */
static TimestampTz checked_at;
static bool idle;

/*
 * Return the pid of the process that waits for a cleanup lock on this buffer, or 0.  Set *block to
 * the buffer's block number.
 */
static int
waiter_for(Buffer buffer, BlockNumber *block)
{
	BufferDesc *header = GetBufferDescriptor(buffer - 1);
	BufferState state = LockBufHdr(header);
	int pid =
		(state & BM_PIN_COUNT_WAITER) ? GetPGProcByNumber(header->wait_backend_pgprocno)->pid : 0;

	*block = header->tag.blockNum;
	UnlockBufferHeader(header, state);
	return pid;
}

/*
 * Return a PinWait for each kept pin that somebody waits for.  Set *any_pins to whether any
 * backend keeps a pin at all.
 */
static List *
find_pin_waits(bool *any_pins)
{
	List *waits = NIL;

	*any_pins = false;
	for (int number = 0; number < MaxBackends; number++)
	{
		const PGPROC *holder = GetPGProcByNumber(number);
		const volatile KeptPin *pins;
		int count = pins_of_backend(number, &pins);

		*any_pins |= count > 0;
		for (int i = 0; i < count; i++)
		{
			PinWait wait = {.holder = holder->pid,
							.buffer = pins[i].buffer,
							.relid = pins[i].relid,
							.database = holder->databaseId};

			if (wait.buffer != InvalidBuffer)
				wait.waiter = waiter_for(wait.buffer, &wait.block);
			if (wait.waiter != 0)
				waits = lappend(waits, memcpy(palloc(sizeof(PinWait)), &wait, sizeof(PinWait)));
		}
	}
	return waits;
}

/*
 * Look up a process by its pid.  Return NULL if it started after read_processes(), or if the pid
 * is 0, which is how pg_blocking_pids() reports a prepared transaction.
 */
static Process *
find_process(const Search *search, int pid)
{
	return hash_search(search->processes, &pid, HASH_FIND, NULL);
}

/*
 * Enter every backend into the search's table, as not reached.
 *
 * We take a backend's pid from its latch, which it disowns when it exits.  Before PostgreSQL 17,
 * the PGPROC's own "pid" keeps its value after the exit.  A running backend can have been given
 * that pid since, and the unused PGPROC would then replace it in our table.
 */
static void
read_processes(Search *search)
{
	HASHCTL control = {.keysize = sizeof(int),
					   .entrysize = sizeof(Process),
					   .hcxt = search->context};
	List *leaders = NIL;
	const ListCell *cell;

	search->processes = hash_create("remote_wal processes", MaxBackends, &control,
									HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	for (int number = 0; number < MaxBackends; number++)
	{
		volatile PGPROC *proc = GetPGProcByNumber(number);
		const PGPROC *leader = proc->lockGroupLeader;
		Process process = {
			.pid = proc->procLatch.owner_pid,
			.awaited_mode = proc->waitLock ? proc->waitLockMode : NoLock,
			.waiting_since = pg_atomic_read_u64(&proc->waitStart),
			.awaits_snapshot = proc->wait_event_info == WAIT_EVENT_SAFE_SNAPSHOT,
			.in_parallel_group = leader != NULL && leader != proc,
		};

		if (process.pid == 0)
			continue;
		*(Process *) hash_search(search->processes, &process.pid, HASH_ENTER, NULL) = process;
		if (process.in_parallel_group)
			leaders = lappend_int(leaders, leader->pid);
	}

	/*
	 * A leader's lockGroupLeader stays set after its parallel workers have gone.  So count a
	 * leader as being in a parallel group only if one of its parallel workers points to it.
	 */
	foreach(cell, leaders)
	{
		Process *leader = find_process(search, lfirst_int(cell));

		if (leader)
			leader->in_parallel_group = true;
	}
}

/* Note that "waiter" waits for the process with this id. */
static void
reach(Search *search, int pid, const Process *waiter)
{
	Process *process = find_process(search, pid);
	MemoryContext caller;

	if (process == NULL || process->reached)
		return;
	process->reached = true;
	process->reached_from = waiter;

	caller = MemoryContextSwitchTo(search->context);
	search->reached = lappend(search->reached, process);
	MemoryContextSwitchTo(caller);
}

/* Reach the processes that a function like pg_blocking_pids() returns for this waiter. */
static void
reach_listed(Search *search, PGFunction list_blockers, const Process *waiter)
{
	ArrayType *pids =
		DatumGetArrayTypeP(DirectFunctionCall1(list_blockers, Int32GetDatum(waiter->pid)));
	int count = ArrayGetNItems(ARR_NDIM(pids), ARR_DIMS(pids));

	for (int i = 0; i < count; i++)
		reach(search, ((int32 *) ARR_DATA_PTR(pids))[i], waiter);
}

/*
 * Mark the processes that are ahead of this waiter in its lock's queue, and want the same mode, as
 * needing no visit.  Whoever blocks one of them is the waiter or blocks the waiter too, and so has
 * been reached already.  To call pg_blocking_pids() for each would take time in the cube of the
 * queue's length.
 *
 * Members of a parallel group are left out.  They can wait for different locks, and
 * pg_blocking_pids() answers for the whole group, so they may have other blockers.
 */
static void
skip_queue_ahead(const Search *search, const Process *waiter)
{
	const BlockedProcsData *queue;

	if (waiter->in_parallel_group)
		return;

	queue = GetBlockerStatusData(waiter->pid);
	for (int i = 0; i < queue->npids; i++)
	{
		Process *ahead = find_process(search, queue->waiter_pids[i]);

		if (ahead && !ahead->in_parallel_group && ahead->awaited_mode == waiter->awaited_mode)
			ahead->blockers_reached = true;
	}
}

/* Reach the processes that this one waits for, by a lock, a safe snapshot or a kept pin. */
static void
reach_blockers(Search *search, const Process *waiter, const List *pin_waits)
{
	const ListCell *cell;

	if (waiter->awaited_mode != NoLock || waiter->in_parallel_group)
	{
		reach_listed(search, pg_blocking_pids, waiter);
		skip_queue_ahead(search, waiter);
	}
	if (waiter->awaits_snapshot)
		reach_listed(search, pg_safe_snapshot_blocking_pids, waiter);
	foreach(cell, pin_waits)
	{
		const PinWait *wait = lfirst(cell);

		if (wait->waiter == waiter->pid)
			reach(search, wait->holder, waiter);
	}
}

/*
 * Return a reached process whose blockers we have yet to ask for, and mark it as done.  Return
 * NULL if none is left.  We choose the one that began to wait last, because it is likely to be at
 * the end of its queue, where skip_queue_ahead() saves the most.
 */
static Process *
next_to_follow(Search *search)
{
	Process *latest = NULL;
	const ListCell *cell;

	foreach(cell, search->reached)
	{
		Process *process = lfirst(cell);

		if (!process->blockers_reached &&
			(latest == NULL || process->waiting_since > latest->waiting_since))
			latest = process;
	}
	if (latest)
		latest->blockers_reached = true;
	return latest;
}

/*
 * Return the ids in a chain of waits that begins at a holder of the pin that this VACUUM
 * waits for, and ends at the VACUUM.  Return NIL if there is none.
 */
static List *
find_cycle(int vacuum_pid, const List *pin_waits)
{
	Search search = {.context =
						 AllocSetContextCreate(CurrentMemoryContext, "remote_wal deadlock search",
											   ALLOCSET_DEFAULT_SIZES)};
	MemoryContext step =
		AllocSetContextCreate(search.context, "remote_wal deadlock step", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(step);
	const Process *vacuum;
	List *chain = NIL;

	read_processes(&search);
	vacuum = find_process(&search, vacuum_pid);
	for (const Process *next = vacuum; next && !vacuum->reached; next = next_to_follow(&search))
	{
		reach_blockers(&search, next, pin_waits);
		MemoryContextReset(step);
	}
	MemoryContextSwitchTo(caller);

	if (vacuum && vacuum->reached)
	{
		chain = list_make1_int(vacuum_pid);
		for (const Process *member = vacuum->reached_from; member != vacuum;
			 member = member->reached_from)
			chain = lcons_int(member->pid, chain);
	}
	MemoryContextDelete(search.context);
	return chain;
}

/* Was the same VACUUM in a cycle at the previous check, waiting for the same buffer? */
static bool
was_suspect(const PinWait *wait)
{
	const ListCell *cell;

	foreach(cell, suspects)
	{
		const PinWait *earlier = lfirst(cell);

		if (earlier->waiter == wait->waiter && earlier->buffer == wait->buffer)
			return true;
	}
	return false;
}

/* Log the chain that find_cycle() returned, and cancel its VACUUM. */
static void
cancel_waiter(const PinWait *wait, const List *chain)
{
	StringInfoData detail;
	const ListCell *cell;

	initStringInfo(&detail);
	appendStringInfo(&detail,
					 "Process %d waits for block %u of relation %u of database %u; pinned by process %d.",
					 wait->waiter, wait->block, wait->relid, wait->database, linitial_int(chain));
	for (int i = 1; i < list_length(chain); i++)
		appendStringInfo(&detail, "\nProcess %d waits for process %d.", list_nth_int(chain, i - 1),
						 list_nth_int(chain, i));
	foreach(cell, chain)
		appendStringInfo(&detail, "\nProcess %d: %s", lfirst_int(cell),
						 pgstat_get_backend_current_activity(lfirst_int(cell), false));

	ereport(LOG, (errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
				  errmsg("remote_wal is canceling VACUUM in process %d to break a deadlock",
						 wait->waiter),
				  errdetail_internal("%s", detail.data)));
	stats_add(STATS_DEADLOCKS_BROKEN, 1);

	/* This fails only if the process has gone, and the deadlock with it. */
	(void) kill(wait->waiter, SIGINT);
}

/*
 * Search for a cycle from each VACUUM that waits for a kept pin, and cancel the VACUUM if the
 * previous check found it in a cycle too.  Return whether any backend keeps a pin.
 */
static bool
check_for_deadlocks(void)
{
	MemoryContext check = AllocSetContextCreate(TopMemoryContext, "remote_wal deadlock check",
												ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(check);
	bool any_pins;
	List *pin_waits = find_pin_waits(&any_pins);
	List *searched = NIL;
	List *in_cycles = NIL;
	ListCell *cell;

	foreach(cell, pin_waits)
	{
		PinWait *wait = lfirst(cell);
		List *chain;

		/*
		 * Skip a VACUUM that we have cancelled or searched from already.  A VACUUM has one PinWait
		 * for each backend that keeps a pin on the page, but one search follows them all.
		 */
		if (wait->waiter == 0 || list_member_int(searched, wait->waiter))
			continue;
		searched = lappend_int(searched, wait->waiter);

		chain = find_cycle(wait->waiter, pin_waits);
		if (chain != NIL && was_suspect(wait))
		{
			/*
			 * Cancelling one VACUUM breaks the cycle.  Erase its waits, so that the searches that
			 * follow do not find the same cycle and cancel another VACUUM in it.
			 */
			int victim = wait->waiter;
			ListCell *other;

			cancel_waiter(wait, chain);
			foreach(other, pin_waits)
			{
				if (((PinWait *) lfirst(other))->waiter == victim)
					((PinWait *) lfirst(other))->waiter = 0;
			}
		}
		else if (chain != NIL)
			in_cycles = lappend(in_cycles, wait);
	}

	MemoryContextSwitchTo(caller);
	if (last_check)
		MemoryContextDelete(last_check);
	last_check = check;
	suspects = in_cycles;
	return any_pins;
}

/*
 * Check for deadlocks if deadlock_timeout has passed since the previous check, and return how many
 * milliseconds the background worker may sleep.
 *
 * When no backend keeps a pin, we ask to be woken by the next one that does.  A backend can miss a
 * request that has only just been made, so we sleep without a timeout only after one more check
 * has found no pin.
 */
long
deadlock_work(void)
{
	TimestampTz now = GetCurrentTimestamp();
	long elapsed = TimestampDifferenceMilliseconds(checked_at, now);
	bool was_asking = pins_will_wake_worker();

	if (idle && was_asking)
		return NAP_UNTIL_WOKEN;
	idle = false;
	if (checked_at != 0 && now >= checked_at && elapsed < DeadlockTimeout)
		return DeadlockTimeout - elapsed;

	checked_at = now;
	if (!check_for_deadlocks())
	{
		idle = was_asking;
		if (!was_asking)
			pins_wake_worker_at_next();
	}
	return idle ? NAP_UNTIL_WOKEN : DeadlockTimeout;
}
