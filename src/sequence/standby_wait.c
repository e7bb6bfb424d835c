/*-------------------------------------------------------------------------
 *
 * standby_wait.c
 *	  Waiting until an LSN is on disk here and on the synchronous standbys.
 *
 * This file flushes the WAL up to an LSN, and waits for the synchronous standbys to confirm
 * it.  A wait returns only when its LSN is durable; any other way out is an error.
 *
 * SyncRepWaitForLSN() cannot promise that.  It is made for a commit that cannot be undone, so
 * it answers a cancel by returning.  And it goes by WalSndCtl->lsn, the highest LSN that has
 * been confirmed, which we call the "mark".  The mark may have been set by a standby that is
 * no longer the synchronous one.
 *
 * So we ask standbys.c about the standbys that are synchronous now, and join the server's
 * queue of waiters only to be woken.  WAL senders wake a waiter when the mark reaches its LSN,
 * so for an LSN that is below the mark already we must poll.  We join and leave the queue
 * under SyncRepLock, and serve interrupts only while we are out of it, so an error never
 * leaves us queued.
 *
 * Most draws need not wait at all: page.c renews a window while it still has values, and the
 * new record reaches the standbys before a draw needs it.  The WAL writer would flush that
 * record too late, so we ask our background worker to flush it, through one atomic variable.
 * The request is only a hint, since a wait flushes for itself.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "postmaster/interrupt.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "common/once_per_database.h"
#include "common/shmem.h"
#include "common/stats.h"
#include "common/worker_latch.h"
#include "compat.h"
#include "sequence/settings.h"
#include "sequence/standby_wait.h"
#include "sequence/standbys.h"

/* A wait looks at the standbys and its timeouts at least this often, even if nothing wakes it. */
#define LONGEST_NAP_MS 100

/*
 * A wait that has lasted this long serves a pending reload of the configuration, though a
 * statement may be running.  See serve_interrupts().
 */
#define RELOAD_AFTER_MS 1000

typedef struct Wait
{
	XLogRecPtr lsn;
	SyncCommitLevel floor; /* the least commit level; the settings may ask for more */
	TimestampTz started;
	bool is_logged; /* has the log been told that the wait is long? */
} Wait;

/*
 * This is called before each sleep, to release what must not be held through a wait for a
 * standby, such as the pages that sidecar/batch.c keeps pinned.
 */
static void (*before_sleep)(void);

/* In shared memory: the highest LSN that the worker has been asked to flush */
static pg_atomic_uint64 *requested_lsn;

/* Return the server's queue for a commit level: the one for writes or the one for flushes. */
static int
queue_for(SyncCommitLevel level)
{
	return level == SYNCHRONOUS_COMMIT_REMOTE_WRITE ? SYNC_REP_WAIT_WRITE : SYNC_REP_WAIT_FLUSH;
}

/* Have the standbys confirmed the LSN as far as the commit level asks, if it asks at all? */
static bool
is_confirmed(const Wait *wait)
{
	SyncCommitLevel level = setting_commit_level(wait->floor);

	return level == SYNCHRONOUS_COMMIT_LOCAL_FLUSH ||
		   standbys_have_confirmed(wait->lsn, queue_for(level));
}

/*
 * Join the server's queue, to be woken when the mark reaches the LSN or a little sooner.
 * Return false, without joining, if the mark is there already.
 *
 * The queue is in order of LSN, and the server asserts that no two are equal.  Many backends
 * can wait for one record, so each queues under a free odd LSN just before the record's end.
 * Records end at aligned LSNs, so an odd one cannot equal that of a waiting commit either.
 */
static bool
join_queue(const Wait *wait)
{
	int queue = queue_for(setting_commit_level(wait->floor));
	SharedLink *head = SharedListHead(&WalSndCtl->SyncRepQueue[queue]);
	SharedLink *after;
	XLogRecPtr queue_lsn = (wait->lsn - 1) | 1;
	bool ahead_of_mark;

	LWLockAcquire(SyncRepLock, LW_EXCLUSIVE);
	for (after = head->prev; after != head; after = after->prev)
	{
		const PGPROC *proc = (PGPROC *) ((char *) after - offsetof(PGPROC, syncRepLinks));

		if (proc->waitLSN < queue_lsn)
			break;
		if (proc->waitLSN == queue_lsn)
			queue_lsn -= 2;
	}

	ahead_of_mark = queue_lsn > WalSndCtl->lsn[queue];
	if (ahead_of_mark)
	{
		MyProc->waitLSN = queue_lsn;
		MyProc->syncRepState = SYNC_REP_WAITING;
		SharedLinkInsertAfter(after, &MyProc->syncRepLinks);
	}
	LWLockRelease(SyncRepLock);
	return ahead_of_mark;
}

/* Leave the queue, unless a WAL sender has already taken us off it, and reset our state. */
static void
leave_queue(void)
{
	LWLockAcquire(SyncRepLock, LW_EXCLUSIVE);
	if (!SharedLinkIsDetached(&MyProc->syncRepLinks))
		SharedLinkDelete(&MyProc->syncRepLinks);
	MyProc->syncRepState = SYNC_REP_NOT_WAITING;
	MyProc->waitLSN = InvalidXLogRecPtr;
	LWLockRelease(SyncRepLock);
}

/*
 * Raise an error if the wait has outlasted sequence_timeout, and tell the log once if it has
 * outlasted deadlock_timeout, as the server does for lock waits.  Return how long the caller
 * may sleep before it calls again.
 *
 * The error has the SQLSTATE of a cancel, so that PL/pgSQL's WHEN OTHERS does not catch it and
 * a loop that retries does not go on waiting.
 */
static long
check_duration(Wait *wait)
{
	long elapsed_ms = TimestampDifferenceMilliseconds(wait->started, GetCurrentTimestamp());

	if (!wait->is_logged && elapsed_ms > DeadlockTimeout)
	{
		wait->is_logged = true;
		ereport(LOG,
				(errmsg("process %d still waiting for synchronous standbys to confirm sequence values after %ld ms",
						MyProcPid, elapsed_ms),
				 errhint("Compare pg_stat_replication with \"synchronous_standby_names\".")));
	}
	if (setting_timeout_ms() == 0)
		return LONGEST_NAP_MS;
	if (elapsed_ms >= setting_timeout_ms())
		ereport(ERROR,
				(errcode(ERRCODE_QUERY_CANCELED),
				 errmsg("canceling statement due to remote_wal.sequence_timeout"),
				 errdetail("The synchronous standbys did not confirm the drawn values within %d ms.",
						   setting_timeout_ms())));
	return Min(setting_timeout_ms() - elapsed_ms, LONGEST_NAP_MS);
}

/*
 * Serve cancel requests, statement_timeout and reloads during a wait.  This can raise an
 * error, so the caller must not be in the queue.
 */
static void
serve_interrupts(const Wait *wait)
{
	TimestampTz now = GetCurrentTimestamp();

	Assert(MyProc->syncRepState == SYNC_REP_NOT_WAITING);
	CHECK_FOR_INTERRUPTS();

	/*
	 * The server stops the timer for statement_timeout before it commits.  Our wait at commit
	 * should obey that limit too, so we keep the time ourselves.
	 */
	if (StatementTimeout > 0 && MyBackendType == B_BACKEND &&
		!get_timeout_active(STATEMENT_TIMEOUT) &&
		TimestampDifferenceExceeds(wait->started, now, StatementTimeout))
		ereport(ERROR, (errcode(ERRCODE_QUERY_CANCELED),
						errmsg("canceling statement due to statement timeout")));

	/*
	 * A change to synchronous_standby_names must be able to end a wait, even if our worker is
	 * not running to copy it to shared memory.  So we reload the configuration here.  We do
	 * that only in a long wait, because a reload changes other settings too, and a statement
	 * that is making progress must not see them change.  A background worker may have more to
	 * do at a reload than to read the file, so its request is left for its own loop.
	 */
	if (ConfigReloadPending && MyBackendType == B_BACKEND &&
		TimestampDifferenceExceeds(wait->started, now, RELOAD_AFTER_MS))
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}

/* Sleep until the standbys have confirmed the wait's LSN, which the caller has flushed. */
static void
wait_for_standbys(Wait *wait)
{
	static uint32 wait_event;
	long poll_ms = 1;

	if (wait_event == 0)
		wait_event = WaitEventExtensionNew("RemoteWalSequenceSync");

	while (!is_confirmed(wait))
	{
		long nap_ms = check_duration(wait);
		bool queued;

		before_sleep();

		/* Interrupts are served only while we are out of the queue. */
		queued = join_queue(wait);

		/* If we could not queue, a standby may just have confirmed the LSN, so look again. */
		if (!queued && is_confirmed(wait))
			break;

		if (!queued)
			nap_ms = Min(nap_ms, poll_ms);
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, nap_ms,
						 wait_event);
		ResetLatch(MyLatch);
		if (queued)
			leave_queue();
		else
			poll_ms = Min(2 * poll_ms, LONGEST_NAP_MS);

		serve_interrupts(wait);
	}
}

/* Tell the user what an interrupted statement was waiting for. */
static void
wait_error_context(void *arg)
{
	const Wait *wait = arg;

	errcontext("while waiting for synchronous standbys to confirm sequence values at %X/%X",
			   LSN_FORMAT_ARGS(wait->lsn));
}

/* Add the duration of a wait to the statistics.  The clock may have been set back. */
static void
count_wait_time(const Wait *wait)
{
	int64 elapsed = GetCurrentTimestamp() - wait->started;

	stats_add(STATS_SEQUENCE_WAIT_TIME, Max(elapsed, 0));
}

/* Count a wait that ends in an error or in the exit of the process. */
static void
wait_cancelled(int code, Datum arg)
{
	count_wait_time((const Wait *) DatumGetPointer(arg));
	stats_add(STATS_SEQUENCE_CANCELLED_WAITS, 1);
}

/*
 * Tell the log, once for each database, if protected draws will not survive a failover
 * although the user seems to want that: either the commit level asks for standbys and none is
 * named, or standbys are named and the commit level does not ask for them.
 */
static void
log_weak_set_up(const Wait *wait)
{
	bool asks = setting_commit_level(wait->floor) > SYNCHRONOUS_COMMIT_LOCAL_FLUSH;
	const char *cause;

	if (asks == standbys_are_named() ||
		!once_per_database(asks ? ONCE_NO_STANDBY_NAMED : ONCE_STANDBYS_NOT_AWAITED))
		return;

	if (!asks)
		cause = "a session's \"synchronous_commit\" does not wait for standbys";
	else if (max_wal_senders == 0)
		cause = "\"max_wal_senders\" is 0";
	else
		cause = "\"synchronous_standby_names\" names no standby";

	ereport(LOG,
			(errmsg("sequence values in database \"%s\" can repeat after a failover, because %s",
					get_database_name(MyDatabaseId), cause),
			 errdetail("They are safe from a crash of this server."),
			 errhint("The view remote_wal.safety says what each sequence survives, and why."),
			 errhidestmt(true)));
}

/*
 * Return when lsn is durable, or at once if it is invalid.  "floor" is the least commit level
 * to wait for, or NO_FLOOR.  An interrupted wait is an error.  The wait can last as long as a
 * standby is down, so the caller must hold no page lock or other LWLock.
 */
void
wait_until_durable(XLogRecPtr lsn, SyncCommitLevel floor)
{
	Wait wait = {.lsn = lsn, .floor = floor};
	ErrorContextCallback context = {
		.previous = error_context_stack,
		.callback = wait_error_context,
		.arg = &wait,
	};

	if (XLogRecPtrIsInvalid(lsn))
		return;

	log_weak_set_up(&wait);
	if (!XLogNeedsFlush(lsn) && is_confirmed(&wait))
		return;

	stats_add(STATS_SEQUENCE_WAITS, 1);
	wait.started = GetCurrentTimestamp();
	XLogFlush(lsn);

	error_context_stack = &context;
	PG_ENSURE_ERROR_CLEANUP(wait_cancelled, PointerGetDatum(&wait));
	{
		wait_for_standbys(&wait);
	}
	PG_END_ENSURE_ERROR_CLEANUP(wait_cancelled, PointerGetDatum(&wait));
	error_context_stack = context.previous;

	count_wait_time(&wait);
}

/* Ask the worker to flush the WAL up to lsn, and return without waiting for it. */
void
standby_wait_request_flush(XLogRecPtr lsn)
{
	uint64 current = pg_atomic_read_u64(requested_lsn);

	while (current < lsn && !pg_atomic_compare_exchange_u64(requested_lsn, &current, lsn))
		;
	worker_latch_set();
}

/* Flush the WAL as far as backends have asked.  The worker calls this whenever it wakes. */
void
standby_wait_work(void)
{
	XLogFlush(pg_atomic_read_u64(requested_lsn));
}

static Size
standby_wait_size(void)
{
	return sizeof(pg_atomic_uint64);
}

/* Attach to the shared request, and initialise it if it is new. */
static void
standby_wait_attach(void *memory, bool found)
{
	requested_lsn = memory;
	if (!found)
		pg_atomic_init_u64(requested_lsn, InvalidXLogRecPtr);
}

/*
 * Request the shared memory.  The callback is called before each sleep, to release what
 * must not be held through a wait for a standby.
 */
void
standby_wait_init(void (*callback)(void))
{
	static ShmemArea area = {"remote_wal flush", standby_wait_size, standby_wait_attach};

	before_sleep = callback;
	shmem_register(&area);
}
