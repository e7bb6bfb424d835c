/*-------------------------------------------------------------------------
 *
 * policy.c
 *	  The stricter of the session's settings and a sequence's label.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "sequence/label.h"
#include "sequence/policy.h"
#include "sequence/settings.h"

/* Might any sequence have to be made durable?  This reads no catalog. */
bool
policy_may_apply(void)
{
	return setting_is_on() || labels_may_exist();
}

bool
policy_is_at_least(Oid relid, SequenceSync sync)
{
	return (sync == SYNC_IMMEDIATE ? setting_is_immediate() : setting_is_on()) ||
		   (labels_may_exist() && label_in_force(relid).sync >= sync);
}

int
policy_log_ahead(Oid relid, int setting)
{
	int limit = labels_may_exist() ? label_in_force(relid).log_ahead : NO_LOG_AHEAD_LIMIT;

	return limit == NO_LOG_AHEAD_LIMIT ? setting : Min(limit, setting);
}
