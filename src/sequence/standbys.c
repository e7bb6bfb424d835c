/*-------------------------------------------------------------------------
 *
 * standbys.c
 *	  Which standbys are synchronous, and how much WAL they have.
 *
 * This file tells whether enough synchronous standbys have confirmed an LSN.
 *
 * The server's commits go by WalSndCtl->lsn, a high-water mark that may have been set by a
 * standby which is no longer the synchronous one.  A new commit record is beyond any such
 * mark.  A sequence's record can be much older, and the mark may have passed it although the
 * present standbys lack it.  So we go by the LSNs that the standbys which are synchronous now
 * have reported.
 *
 * For that we need the "rule" in synchronous_standby_names: how many standbys must confirm,
 * and whether they are chosen by priority.  A process's own copy can be out of date, since a
 * client backend reloads only between statements and a background worker may never reload.
 * Our own worker therefore copies the rule to shared memory after each reload, under a
 * spinlock, and a process uses whichever copy was loaded later.  If the process's own copy may
 * be out of date, we also require the server's mark to have reached the LSN.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "replication/slot.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "common/shmem.h"
#include "compat.h"
#include "sequence/standbys.h"

typedef struct StandbyRule
{
	TimestampTz loaded_at;
	int needed;	  /* how many standbys must confirm; 0 if none is named */
	uint8 method; /* SYNC_REP_PRIORITY or SYNC_REP_QUORUM */
} StandbyRule;

typedef struct SharedRule
{
	slock_t mutex;
	StandbyRule rule;
} SharedRule;

static SharedRule *shared;

/* Return the rule as this process last loaded it. */
static StandbyRule
own_rule(void)
{
	StandbyRule rule = {.loaded_at = PgReloadTime};

	if (max_wal_senders > 0 && SyncRepConfig != NULL)
	{
		rule.needed = SyncRepConfig->num_sync;
		rule.method = SyncRepConfig->syncrep_method;
	}
	return rule;
}

/*
 * Copy this process's rule to shared memory.  Our worker calls this when it starts and after
 * each reload.
 */
void
standbys_share_rule(void)
{
	StandbyRule rule = own_rule();

	SpinLockAcquire(&shared->mutex);
	shared->rule = rule;
	SpinLockRelease(&shared->mutex);
}

/*
 * Return the later of our own rule and the worker's.  A client backend with no reload
 * pending is up to date, so its commits need not take the spinlock.
 */
static StandbyRule
newest_rule(bool own_is_current)
{
	StandbyRule rule = own_rule();

	if (!own_is_current)
	{
		SpinLockAcquire(&shared->mutex);
		if (shared->rule.loaded_at > rule.loaded_at)
			rule = shared->rule;
		SpinLockRelease(&shared->mutex);
	}
	return rule;
}

/* Can we trust our own copy of the settings?  Only client backends are sure to reload. */
static bool
settings_are_current(void)
{
	return MyBackendType == B_BACKEND && !ConfigReloadPending;
}

/*
 * List the connected standbys that count under this rule.  SyncRepGetCandidateStandbys() reads
 * the rule from the global SyncRepConfig, so if ours is not the one that this process loaded,
 * we point SyncRepConfig at ours for the length of the call.
 */
static int
list_candidates(const StandbyRule *rule, SyncRepStandbyData **standbys)
{
	SyncRepConfigData *own = SyncRepConfig;
	SyncRepConfigData lent = {.num_sync = rule->needed, .syncrep_method = rule->method};
	int count = 0;

	if (rule->loaded_at == PgReloadTime)
		return SyncRepGetCandidateStandbys(standbys);

	SyncRepConfig = &lent;
	PG_TRY();
	{
		count = SyncRepGetCandidateStandbys(standbys);
	}
	PG_FINALLY();
	{
		SyncRepConfig = own;
	}
	PG_END_TRY();
	return count;
}

/* Have as many standbys as the rule needs written or flushed, as "queue" says, up to lsn? */
static bool
enough_standbys_have(const StandbyRule *rule, XLogRecPtr lsn, int queue)
{
	SyncRepStandbyData *standbys;
	int ncandidates = list_candidates(rule, &standbys);
	int nhave = 0;

	/*
	 * Counting serves both methods.  A quorum needs any "needed" of the candidates.  With
	 * priorities the server lists at most that many, so all of them must have the LSN.
	 */
	for (int i = 0; i < ncandidates; i++)
	{
		if ((queue == SYNC_REP_WAIT_WRITE ? standbys[i].write : standbys[i].flush) >= lsn)
			nhave++;
	}
	pfree(standbys);
	return nhave >= rule->needed;
}

/* Has the server's high-water mark for this queue reached lsn? */
static bool
mark_has_reached(XLogRecPtr lsn, int queue)
{
	bool reached;

	LWLockAcquire(SyncRepLock, LW_SHARED);
	reached = WalSndCtl->lsn[queue] >= lsn;
	LWLockRelease(SyncRepLock);
	return reached;
}

/*
 * Have enough synchronous standbys written or flushed the WAL up to lsn?  The queue is
 * SYNC_REP_WAIT_WRITE or SYNC_REP_WAIT_FLUSH.  The answer is true if no standby is named.
 */
bool
standbys_have_confirmed(XLogRecPtr lsn, int queue)
{
	bool current = settings_are_current();
	StandbyRule rule = newest_rule(current);

	/* No standby can connect to a server without WAL senders, or to one in single-user mode. */
	if (max_wal_senders == 0 || !IsUnderPostmaster)
		return true;

	/*
	 * Both copies of the rule may be out of date if our worker is not running.  But the
	 * checkpointer keeps a shared flag that says whether any standby is named, the WAL senders
	 * move the mark, and those processes reload promptly.  So while the flag is set, a process
	 * that may be out of date also waits for the mark.  While it is clear, a process that may
	 * never reload waits for no standby, whatever its copy says.  Just after a start the flag is
	 * not known yet, and the rule alone decides.
	 */
	if (!current && SyncStandbysAreDefined() && !mark_has_reached(lsn, queue))
		return false;
	if (MyBackendType != B_BACKEND && SyncStandbysAreKnownAbsent())
		return true;

	return rule.needed == 0 || enough_standbys_have(&rule, lsn, queue);
}

/* Does the rule in force name any standby? */
bool
standbys_are_named(void)
{
	return newest_rule(settings_are_current()).needed > 0;
}

/* Does the WAL sender with this process id stream from a logical slot? */
static bool
is_logical(int pid)
{
	bool logical = false;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots && !logical; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		SpinLockAcquire(&slot->mutex);
		logical = slot->in_use && SlotActivePid(slot) == pid && SlotIsLogical(slot);
		SpinLockRelease(&slot->mutex);
	}
	LWLockRelease(ReplicationSlotControlLock);
	return logical;
}

/*
 * Have enough physical standbys flushed the WAL up to lsn?  A logical subscriber confirms a
 * sequence's record without applying it, so its confirmation proves nothing, and *unknown is
 * set if the answer would depend on one.  *unknown is also set if no standby is named.
 */
bool
standbys_have_replica(XLogRecPtr lsn, bool *unknown)
{
	StandbyRule rule = newest_rule(settings_are_current());
	SyncRepStandbyData *standbys;
	int ncandidates;
	int nhave = 0;
	int nlogical = 0;

	*unknown = true;
	if (rule.needed == 0)
		return false;

	ncandidates = list_candidates(&rule, &standbys);
	for (int i = 0; i < ncandidates; i++)
	{
		if (is_logical(standbys[i].pid))
			nlogical++;
		else if (standbys[i].flush >= lsn)
			nhave++;
	}
	pfree(standbys);

	*unknown = nhave < rule.needed && nhave + nlogical >= rule.needed;
	return nhave >= rule.needed;
}

static Size
standbys_size(void)
{
	return sizeof(SharedRule);
}

/*
 * Attach to the shared copy of the rule.  Its loaded_at is zero until the worker sets it, so
 * every process prefers its own copy until then.
 */
static void
standbys_attach(void *memory, bool found)
{
	shared = memory;
	if (!found)
		SpinLockInit(&shared->mutex);
}

void
standbys_init(void)
{
	static ShmemArea area = {"remote_wal standby rule", standbys_size, standbys_attach};

	shmem_register(&area);
}
