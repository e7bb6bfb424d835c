/*-------------------------------------------------------------------------
 *
 * policy.c
 *	  The stricter of the session's settings and a sequence's label.
 *
 * A sequence's "policy" says when its draws must be durable, at which commit level, and how
 * many values may be logged ahead.  Both the session's settings (settings.c) and the
 * sequence's security label (label.c) have a say, and for each question this file returns the
 * stricter answer.
 *
 * This file keeps no state.  Reading a label can wait for a lock on pg_seclabel, so callers
 * must not hold a page lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "sequence/label.h"
#include "sequence/policy.h"
#include "sequence/settings.h"

/* Might the draws from any sequence have to be made durable?  This reads no catalog. */
bool
policy_may_apply(void)
{
	return setting_is_on() || labels_may_exist();
}

/* Is the sequence's policy at least this mode, which is SYNC_ON or SYNC_IMMEDIATE? */
bool
policy_is_at_least(Oid relid, SequenceSync sync)
{
	Assert(sync != SYNC_OFF);

	return (sync == SYNC_IMMEDIATE ? setting_is_immediate() : setting_is_on()) ||
		   (labels_may_exist() && label_in_force(relid).sync >= sync);
}

/*
 * Return the given sequence_log_ahead, or the limit in the sequence's label if that is
 * lower.
 */
int
policy_log_ahead(Oid relid, int setting)
{
	int limit = labels_may_exist() ? label_in_force(relid).log_ahead : NO_LOG_AHEAD_LIMIT;

	return limit == NO_LOG_AHEAD_LIMIT ? setting : Min(limit, setting);
}

/*
 * Return the sequence's floor: the least commit level that its label allows.  If neither the
 * label nor sequence_sync protects the sequence, return NO_FLOOR, so that a sequence which
 * needs no wait does not raise the level of the transaction's commit.
 */
SyncCommitLevel
policy_commit_floor(Oid relid)
{
	Label label = labels_may_exist() ? label_in_force(relid) : NO_LABEL;

	return label.sync != SYNC_OFF || setting_is_on() ? label.commit : NO_FLOOR;
}
