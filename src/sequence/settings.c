/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  The settings for sequences, and what they have been in this transaction.
 *
 * This file defines remote_wal.sequence_sync, sequence_commit, sequence_log_ahead and
 * sequence_timeout, and answers questions about them.
 *
 * A setting can change between a draw and the commit, as when a function's SET clause ends.  A
 * draw must not lose its protection that way, so the assign hooks remember what sequence_sync
 * and sequence_commit have been, and the commit goes by the strictest value.  What the hooks
 * remember is tagged with the local transaction id, so it lapses when the transaction ends and
 * needs no reset.  All state is private to the backend.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>

#include "port/pg_bitutils.h"
#include "utils/guc.h"
#include "utils/plancache.h"

#include "compat.h"
#include "sequence/settings.h"

static const struct config_enum_entry commit_options[] = {
	{"inherit", COMMIT_INHERIT, false},
	{"remote_write", SYNCHRONOUS_COMMIT_REMOTE_WRITE, false},
	{"on", SYNCHRONOUS_COMMIT_REMOTE_FLUSH, false},
	{"true", SYNCHRONOUS_COMMIT_REMOTE_FLUSH, true},
	{"yes", SYNCHRONOUS_COMMIT_REMOTE_FLUSH, true},
	{"1", SYNCHRONOUS_COMMIT_REMOTE_FLUSH, true},
	{NULL, 0, false},
};

static const struct config_enum_entry sync_options[] = {
	{"off", SYNC_OFF, false},  {"on", SYNC_ON, false}, {"immediate", SYNC_IMMEDIATE, false},
	{"false", SYNC_OFF, true}, {"no", SYNC_OFF, true}, {"0", SYNC_OFF, true},
	{"true", SYNC_ON, true},   {"yes", SYNC_ON, true}, {"1", SYNC_ON, true},
	{NULL, 0, false},
};

static int sequence_sync;
static int sequence_commit;
static int log_ahead;
static int timeout_ms;

/* The last transaction in which sequence_sync changed to or from off */
static LocalTransactionId sync_changed_in;

/* The last transaction in which sequence_commit changed, and a bit for each value that it had */
static LocalTransactionId commit_changed_in;
static uint32 earlier_commit_values;

/* Is sequence_sync other than off, or has it been at any time in this transaction? */
bool
setting_is_on(void)
{
	return sequence_sync != SYNC_OFF || sync_changed_in == MyLocalTransactionId;
}

/*
 * Is sequence_sync "immediate" now?  Its earlier values need not be remembered for this,
 * because draws that were made under "immediate" are durable already.
 */
bool
setting_is_immediate(void)
{
	return sequence_sync == SYNC_IMMEDIATE;
}

/* Return the present value of sequence_log_ahead. */
int
setting_log_ahead(void)
{
	return log_ahead;
}

/* Return the present value of sequence_timeout, which is 0 if there is no limit. */
int
setting_timeout_ms(void)
{
	return timeout_ms;
}

/* Return this process's present values of the settings that decide whether a draw is safe. */
DrawSettings
setting_draw_settings(void)
{
	return (DrawSettings){{
		[SETTING_SEQUENCE_SYNC] = sequence_sync,
		[SETTING_SEQUENCE_COMMIT] = sequence_commit,
		[SETTING_SYNCHRONOUS_COMMIT] = synchronous_commit,
	}};
}

/*
 * Return the commit level that a sequence's record must reach.  That is the strictest that
 * sequence_commit has asked for in this transaction, and at least a local flush and "floor",
 * which comes from the sequence's security label.
 *
 * remote_apply counts as a remote flush.  A standby reports its replay promptly only after a
 * commit record, so a wait for the replay of a sequence's record could take many seconds.
 */
SyncCommitLevel
setting_commit_level(SyncCommitLevel floor)
{
	uint32 values = 1 << sequence_commit;

	if (commit_changed_in == MyLocalTransactionId)
		values |= earlier_commit_values;
	if (values & (1 << COMMIT_INHERIT))
		values |= 1 << Min(synchronous_commit, SYNCHRONOUS_COMMIT_REMOTE_FLUSH);
	return pg_leftmost_one_pos32(values | (1 << floor) | (1 << SYNCHRONOUS_COMMIT_LOCAL_FLUSH));
}

/*
 * Raise synchronous_commit for this transaction, so that its commit record gets as far as
 * a sequence's record must.
 */
void
setting_raise_commit(SyncCommitLevel floor)
{
	static const char *const names[] = {
		[SYNCHRONOUS_COMMIT_LOCAL_FLUSH] = "local",
		[SYNCHRONOUS_COMMIT_REMOTE_WRITE] = "remote_write",
		[SYNCHRONOUS_COMMIT_REMOTE_FLUSH] = "on",
	};
	SyncCommitLevel level = setting_commit_level(floor);

	if (synchronous_commit < (int) level)
		set_config_option("synchronous_commit", names[level], PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_LOCAL, true, 0, false);
}

/*
 * Remember the value that sequence_commit is about to lose, for the rest of the
 * transaction.
 */
static void
assign_sequence_commit(int newval, void *extra)
{
	if (MyProc == NULL)
		return;
	if (commit_changed_in != MyLocalTransactionId)
		earlier_commit_values = 0;
	commit_changed_in = MyLocalTransactionId;
	earlier_commit_values |= 1 << sequence_commit;
}

/* Remember if sequence_sync was other than off in this transaction, and discard outdated plans. */
static void
assign_sequence_sync(int newval, void *extra)
{
	/* Between transactions this stores the invalid id, which matches none. */
	if (MyProc && (newval == SYNC_OFF) != (sequence_sync == SYNC_OFF))
		sync_changed_in = MyLocalTransactionId;

	/*
	 * A plan has durable() around its identity defaults only if it was made under "immediate"
	 * (identity_plan.c), so entering or leaving that mode makes cached plans wrong.
	 */
	if (MyProc && (newval == SYNC_IMMEDIATE) != (sequence_sync == SYNC_IMMEDIATE))
		ResetPlanCache();
}

void
sequence_settings_init(void)
{
	DefineCustomEnumVariable("remote_wal.sequence_sync",
							 "Sets when a sequence value becomes safe from being handed out again.",
							 "\"on\" means when the transaction commits, \"immediate\" when nextval() returns.",
							 &sequence_sync, SYNC_OFF, sync_options, PGC_USERSET, 0, NULL,
							 assign_sequence_sync, NULL);
	DefineCustomEnumVariable("remote_wal.sequence_commit",
							 "Sets how far a sequence's record must get before its values are safe.",
							 "\"inherit\" follows \"synchronous_commit\". The others hold whatever that says.",
							 &sequence_commit, COMMIT_INHERIT, commit_options, PGC_USERSET, 0, NULL,
							 assign_sequence_commit, NULL);
	DefineCustomIntVariable("remote_wal.sequence_log_ahead",
							"Sets the most sequence values that are logged ahead of use.",
							"A crash or failover skips them. 0 logs every value.", &log_ahead, 4096,
							0, INT_MAX, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("remote_wal.sequence_timeout",
							"Sets the longest wait for standbys to confirm sequence values.",
							"A longer wait is an error. 0 means no limit.", &timeout_ms, 0, 0,
							INT_MAX, PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
}
