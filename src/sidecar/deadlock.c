/*-------------------------------------------------------------------------
 *
 * deadlock.c
 *	  Breaking deadlocks that run through a kept pin.
 *
 * An aggressive VACUUM waits for a page's last pin, and the server's detector does
 * not see that wait.  So the worker looks for a chain of waits, for locks, safe
 * snapshots and kept pins, that leads from the pin's holder back to that VACUUM.  The
 * server does not record who holds its own pins, so a chain through one is not found.
 *
 * The chain is not read in one instant, and the server cancels an ordinary
 * autovacuum by itself.  So we cancel only a VACUUM that is found in a cycle twice,
 * a deadlock_timeout apart.  It is the one member that loses no work by it.
 *
 * Only the worker runs this code.  It reads the published pins and the PGPROCs without a lock,
 * and a buffer's waiter under the buffer header's spinlock.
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
 * A process, as one search sees it.  What it waits for is read without a lock, since
 * the members of a deadlock hold still.
 */
typedef struct Process
{
	int pid;			   /* the hash key */
	LOCKMODE awaited_mode; /* NoLock unless it is in a lock's queue */
	uint64 waiting_since;
	bool awaits_snapshot;
	bool in_parallel_group;

	bool reached;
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

/* The waits that the last look found in cycles, and the memory that holds them */
static MemoryContext last_look;
static List *suspects;

/* When we last looked, and whether we sleep until a backend keeps a pin */
static TimestampTz looked_at;
static bool idle;

/* Return the id of the process that waits for this buffer's last pin, or 0.  Set *block. */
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

/* Return NULL for a process that is newer than the search, or for a prepared transaction's 0. */
static Process *
find_process(const Search *search, int pid)
{
	return hash_search(search->processes, &pid, HASH_FIND, NULL);
}

/* Enter every backend into the search's table, as not reached. */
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
			.pid = proc->pid,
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

	/* A backend stays its group's leader after its workers have gone, so go by the workers. */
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
 * Spare the search the processes that are ahead of this waiter in its lock's queue, and
 * want the same mode.  Whoever blocks them is the waiter or blocks it too.  Asking about
 * each would take time in the cube of the queue's length.
 *
 * That does not hold in a parallel group, whose members can wait for different locks.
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
 * Take the next process to follow, or return NULL.  The one that began to wait last is
 * likely to be at the end of its queue, where skip_queue_ahead() saves the most.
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

/* Was the same VACUUM in a cycle at the last look, waiting for the same buffer? */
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
 * Search from each VACUUM that waits for a kept pin, and cancel it if the previous look found
 * it in a cycle too.  Return whether anybody keeps a pin.
 */
static bool
look_for_deadlocks(void)
{
	MemoryContext look = AllocSetContextCreate(TopMemoryContext, "remote_wal deadlock check",
											   ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(look);
	bool any_pins;
	List *pin_waits = find_pin_waits(&any_pins);
	List *searched = NIL;
	List *in_cycles = NIL;
	ListCell *cell;

	foreach(cell, pin_waits)
	{
		PinWait *wait = lfirst(cell);
		List *chain;

		/* One search covers all the holders of a page's pins. */
		if (wait->waiter == 0 || list_member_int(searched, wait->waiter))
			continue;
		searched = lappend_int(searched, wait->waiter);

		chain = find_cycle(wait->waiter, pin_waits);
		if (chain != NIL && was_suspect(wait))
		{
			/* Any other VACUUM in the same cycle can go on. */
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
	if (last_look)
		MemoryContextDelete(last_look);
	last_look = look;
	suspects = in_cycles;
	return any_pins;
}

/*
 * Look for deadlocks once every deadlock_timeout, and return how many milliseconds the worker
 * may sleep.  When nobody keeps a pin, ask to be woken by the next one, look once more, and
 * then sleep until woken.
 */
long
deadlock_work(void)
{
	TimestampTz now = GetCurrentTimestamp();
	long elapsed = TimestampDifferenceMilliseconds(looked_at, now);
	bool was_asking = pins_will_wake_worker();

	if (idle && was_asking)
		return NAP_UNTIL_WOKEN;
	idle = false;
	if (looked_at != 0 && now >= looked_at && elapsed < DeadlockTimeout)
		return DeadlockTimeout - elapsed;

	looked_at = now;
	if (!look_for_deadlocks())
	{
		idle = was_asking;
		if (!was_asking)
			pins_wake_worker_at_next();
	}
	return idle ? NAP_UNTIL_WOKEN : DeadlockTimeout;
}
