/*-------------------------------------------------------------------------
 *
 * policy.h
 *	  The stricter of the session's settings and a sequence's label.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_POLICY_H
#define REMOTE_WAL_SEQUENCE_POLICY_H

#include "sequence/label.h"
#include "sequence/settings.h"

/* Might any sequence have to be made durable?  This reads no catalog. */
static inline bool
policy_may_apply(void)
{
	return setting_is_on() || labels_may_exist();
}

static inline bool
policy_is_at_least(Oid relid, SequenceSync sync)
{
	return (sync == SYNC_IMMEDIATE ? setting_is_immediate() : setting_is_on()) ||
		   (labels_may_exist() && label_in_force(relid).sync >= sync);
}

static inline int
policy_log_ahead(Oid relid, int setting)
{
	int limit = labels_may_exist() ? label_in_force(relid).log_ahead : NO_LOG_AHEAD_LIMIT;

	return limit == NO_LOG_AHEAD_LIMIT ? setting : Min(limit, setting);
}

#endif
