/*-------------------------------------------------------------------------
 *
 * policy.h
 *	  The stricter of the session's settings and a sequence's label.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_POLICY_H
#define REMOTE_WAL_SEQUENCE_POLICY_H

#include "sequence/settings.h"

extern bool policy_may_apply(void);
extern bool policy_is_at_least(Oid relid, SequenceSync sync);
extern int policy_log_ahead(Oid relid, int setting);
extern SyncCommitLevel policy_commit_floor(Oid relid);

#endif
