/*-------------------------------------------------------------------------
 *
 * deadlock.c
 *	  Breaking deadlocks that run through a kept pin.
 *
 * An aggressive VACUUM waits for a page's last pin, and the server's detector does
 * not see that wait.  So the worker looks for a chain of waits, for locks and for
 * kept pins, that leads from the pin's holder back to that VACUUM.
 *
 * The chain is not read in one instant, and the server cancels an ordinary
 * autovacuum by itself.  So we cancel only a VACUUM that is found in a cycle twice,
 * a deadlock_timeout apart.  It is the one member that loses no work by it.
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
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/stats.h"
#include "common/wakeup.h"
#include "compat.h"
#include "sidecar/deadlock.h"
#include "sidecar/pins.h"

typedef struct PinWait
{
	int waiter; /* process ids */
	int holder;
	Buffer buffer;
	BlockNumber block;
	Oid relid;
	Oid database;
} PinWait;

/* The memory of one look lasts until the end of the next. */
static MemoryContext last_look;
static List *suspects;

static TimestampTz looked_at;
static bool idle;

/* The process that waits for this buffer's last pin, or 0 */
static int
waiter_for(Buffer buffer, BlockNumber *block)
{
	BufferDesc *header = GetBufferDescriptor(buffer - 1);
	uint32 state = LockBufHdr(header);
	int pid = (state & BM_PIN_COUNT_WAITER) ? GetPGProcByNumber(header->wait_backend_pgprocno)->pid : 0;

	*block = header->tag.blockNum;
	UnlockBufHdr(header, state);
	return pid;
}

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
			PinWait wait = {.holder = holder->pid, .buffer = pins[i].buffer, .relid = pins[i].relid, .database = holder->databaseId};

			if (wait.buffer != InvalidBuffer)
				wait.waiter = waiter_for(wait.buffer, &wait.block);
			if (wait.waiter != 0)
				waits = lappend(waits, memcpy(palloc(sizeof(PinWait)), &wait, sizeof(PinWait)));
		}
	}
	return waits;
}

/* The processes that this one waits for, by a lock or a kept pin */
static List *
blockers_of(int pid, const List *pin_waits)
{
	ArrayType *pids = DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(pid)));
	int count = ArrayGetNItems(ARR_NDIM(pids), ARR_DIMS(pids));
	List *blockers = NIL;
	const ListCell *cell;

	for (int i = 0; i < count; i++)
		blockers = lappend_int(blockers, ((int32 *) ARR_DATA_PTR(pids))[i]);
	foreach(cell, pin_waits)
	{
		const PinWait *wait = lfirst(cell);

		if (wait->waiter == pid)
			blockers = lappend_int(blockers, wait->holder);
	}
	return blockers;
}

/* The shortest chain of waits from the holder to the waiter, or NIL */
static List *
find_cycle(const PinWait *wait, const List *pin_waits)
{
	List *reached = list_make1_int(wait->holder);
	List *reached_from = list_make1_int(-1);

	for (int i = 0; i < list_length(reached); i++)
	{
		ListCell *cell;

		if (list_nth_int(reached, i) == wait->waiter)
		{
			List *chain = NIL;

			for (int at = i; at >= 0; at = list_nth_int(reached_from, at))
				chain = lcons_int(list_nth_int(reached, at), chain);
			return chain;
		}

		foreach(cell, blockers_of(list_nth_int(reached, i), pin_waits))
		{
			/* 0 is a prepared transaction, which waits for nobody. */
			if (lfirst_int(cell) != 0 && !list_member_int(reached, lfirst_int(cell)))
			{
				reached = lappend_int(reached, lfirst_int(cell));
				reached_from = lappend_int(reached_from, i);
			}
		}
	}
	return NIL;
}

static bool
was_suspect(const PinWait *wait)
{
	const ListCell *cell;

	foreach(cell, suspects)
	{
		const PinWait *earlier = lfirst(cell);

		if (earlier->waiter == wait->waiter && earlier->holder == wait->holder &&
			earlier->buffer == wait->buffer)
			return true;
	}
	return false;
}

static void
cancel_waiter(const PinWait *wait, const List *chain)
{
	StringInfoData detail;
	const ListCell *cell;

	initStringInfo(&detail);
	appendStringInfo(&detail, "Process %d waits for block %u of relation %u of database %u; pinned by process %d.",
					 wait->waiter, wait->block, wait->relid, wait->database, wait->holder);
	for (int i = 1; i < list_length(chain); i++)
		appendStringInfo(&detail, "\nProcess %d waits for process %d.",
						 list_nth_int(chain, i - 1), list_nth_int(chain, i));
	foreach(cell, chain)
		appendStringInfo(&detail, "\nProcess %d: %s", lfirst_int(cell),
						 pgstat_get_backend_current_activity(lfirst_int(cell), false));

	ereport(LOG,
			(errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
			 errmsg("remote_wal is canceling VACUUM in process %d to break a deadlock", wait->waiter),
			 errdetail_internal("%s", detail.data)));
	stats_add(STATS_DEADLOCKS_BROKEN, 1);

	/* This fails only if the process has gone, and the deadlock with it. */
	(void) kill(wait->waiter, SIGINT);
}

/* Returns whether anybody keeps a pin. */
static bool
look_for_deadlocks(void)
{
	MemoryContext look = AllocSetContextCreate(TopMemoryContext, "remote_wal deadlock check", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(look);
	bool any_pins;
	List *pin_waits = find_pin_waits(&any_pins);
	List *in_cycles = NIL;
	ListCell *cell;

	foreach(cell, pin_waits)
	{
		PinWait *wait = lfirst(cell);
		List *chain = wait->waiter != 0 ? find_cycle(wait, pin_waits) : NIL;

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

/* Returns how many milliseconds the worker may sleep. */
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
