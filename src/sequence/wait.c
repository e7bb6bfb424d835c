/*-------------------------------------------------------------------------
 *
 * wait.c
 *	  Waiting until an LSN is on disk here and on the synchronous standbys.
 *
 * SyncRepWaitForLSN() is of no use here, for two reasons.  It is made for a commit
 * that cannot be undone, so it answers a cancel by returning.  And it goes by
 * WalSndCtl->lsn, a high-water mark that may have been set by a standby which is
 * no longer the synchronous one.
 *
 * We go by the positions of the standbys that are synchronous now.  The server's
 * queue serves only to wake us, and where it cannot, below the mark, we poll.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "postmaster/interrupt.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"

#include "common/stats.h"
#include "compat.h"
#include "sequence/wait.h"

#define LONGEST_NAP_MS 100

typedef struct Wait
{
	XLogRecPtr lsn;
	instr_time started;
} Wait;

bool
wait_standbys_named(void)
{
	return max_wal_senders > 0 && SyncRepConfig != NULL;
}

/* Have enough of the current synchronous standbys written, or flushed, this? */
bool
wait_standbys_have(XLogRecPtr lsn, int mode)
{
	SyncRepStandbyData *standbys;
	int ncandidates = SyncRepGetCandidateStandbys(&standbys);
	int nhave = 0;

	/* With priorities there are at most num_sync candidates, so all must. */
	for (int i = 0; i < ncandidates; i++)
	{
		if ((mode == SYNC_REP_WAIT_WRITE ? standbys[i].write : standbys[i].flush) >= lsn)
			nhave++;
	}
	pfree(standbys);
	return nhave >= SyncRepConfig->num_sync;
}

/* Standbys report having applied only commits, so flush is the most we ask. */
static int
wait_mode(void)
{
	if (synchronous_commit == SYNCHRONOUS_COMMIT_REMOTE_WRITE)
		return SYNC_REP_WAIT_WRITE;
	return SYNC_REP_WAIT_FLUSH;
}

static bool
replicated(XLogRecPtr lsn)
{
	/* A backend otherwise learns of new standby names only between statements. */
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}

	return !SyncRepRequested() || !wait_standbys_named() ||
		   wait_standbys_have(lsn, wait_mode());
}

/*
 * Ask to be woken when the mark reaches lsn, or a little sooner.  False if it has
 * already.
 *
 * The queue is in order of LSN, and the server asserts that no two are equal.  Many
 * of us wait for one record, so each takes a free odd position before its end: no
 * commit record can end there.
 */
static bool
join_queue(XLogRecPtr lsn)
{
	int mode = wait_mode();
	SharedLink *head = SharedListHead(&WalSndCtl->SyncRepQueue[mode]);
	SharedLink *after;
	XLogRecPtr position = (lsn - 1) | 1;
	bool ahead_of_mark;

	LWLockAcquire(SyncRepLock, LW_EXCLUSIVE);
	for (after = head->prev; after != head; after = after->prev)
	{
		const PGPROC *proc = (PGPROC *) ((char *) after - offsetof(PGPROC, syncRepLinks));

		if (proc->waitLSN < position)
			break;
		if (proc->waitLSN == position)
			position -= 2;
	}

	ahead_of_mark = position > WalSndCtl->lsn[mode];
	if (ahead_of_mark)
	{
		MyProc->waitLSN = position;
		MyProc->syncRepState = SYNC_REP_WAITING;
		SharedLinkInsertAfter(after, &MyProc->syncRepLinks);
	}
	LWLockRelease(SyncRepLock);
	return ahead_of_mark;
}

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

static void
wait_for_standbys(XLogRecPtr lsn)
{
	static uint32 wait_event;
	long nap_ms = 1;

	if (wait_event == 0)
		wait_event = WaitEventExtensionNew("RemoteWalSequenceSync");

	while (!replicated(lsn))
	{
		/* Interrupts are served only while we are out of the queue. */
		bool queued = join_queue(lsn);

		/* The mark may have passed us just now. */
		if (!queued && replicated(lsn))
			break;

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 queued ? LONGEST_NAP_MS : nap_ms, wait_event);
		ResetLatch(MyLatch);
		if (queued)
			leave_queue();
		else
			nap_ms = Min(2 * nap_ms, LONGEST_NAP_MS);

		CHECK_FOR_INTERRUPTS();
	}
}

static void
wait_error_context(void *arg)
{
	const Wait *wait = arg;

	errcontext("while waiting for synchronous standbys to confirm sequence values at %X/%X",
			   LSN_FORMAT_ARGS(wait->lsn));
}

static void
count_wait_time(const Wait *wait)
{
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, wait->started);
	stats_add(STATS_SEQUENCE_WAIT_TIME, INSTR_TIME_GET_MICROSEC(elapsed));
}

static void
wait_cancelled(int code, Datum arg)
{
	count_wait_time((const Wait *) DatumGetPointer(arg));
	stats_add(STATS_SEQUENCE_CANCELLED_WAITS, 1);
}

/* Returns only when lsn is durable; an interrupted wait is an error. */
void
wait_until_durable(XLogRecPtr lsn)
{
	Wait wait = {.lsn = lsn};
	ErrorContextCallback context = {
		.previous = error_context_stack,
		.callback = wait_error_context,
		.arg = &wait,
	};

	if (XLogRecPtrIsInvalid(lsn) || (!XLogNeedsFlush(lsn) && replicated(lsn)))
		return;

	stats_add(STATS_SEQUENCE_WAITS, 1);
	INSTR_TIME_SET_CURRENT(wait.started);
	XLogFlush(lsn);

	error_context_stack = &context;
	PG_ENSURE_ERROR_CLEANUP(wait_cancelled, PointerGetDatum(&wait));
	{
		wait_for_standbys(lsn);
	}
	PG_END_ENSURE_ERROR_CLEANUP(wait_cancelled, PointerGetDatum(&wait));
	error_context_stack = context.previous;

	count_wait_time(&wait);
}
