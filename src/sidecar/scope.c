/*-------------------------------------------------------------------------
 *
 * scope.c
 *	  Which changes get a sidecar: the case of logical apply.
 *
 * scope.h decides which changes get a sidecar.  This file holds the exception that level minimal
 * makes for logical replication.
 *
 * Level minimal logs a command id only if a reader could tell it from the 0 that replay leaves.
 * That takes a read, after the change, with the change's own snapshot or an older one.  An apply
 * worker makes each row change a command of its own and then drops its snapshot, so only a trigger
 * or an executor that is still open could make such a read.
 *
 * These tests read only the backend's own state, and take no lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "replication/logicalworker.h"

#include "sidecar/scope.h"

/* Might a trigger on this table fire in an apply worker? */
static bool
has_replica_trigger(Relation rel)
{
	for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
	{
		char enabled = rel->trigdesc->triggers[i].tgenabled;

		/*
		 * An apply worker starts with session_replication_role set to replica.  If an earlier
		 * trigger has changed that, ordinary triggers can fire too.
		 */
		if (enabled == TRIGGER_FIRES_ALWAYS || enabled == TRIGGER_FIRES_ON_REPLICA ||
			SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA)
			return true;
	}
	return false;
}

/*
 * Can this change, made outside any statement, do without a sidecar?  It can at level minimal,
 * in an apply worker, if no trigger or open executor can read after it.
 */
bool
scope_is_plain_apply(Relation rel, SidecarOp op)
{
	/*
	 * A delete from a partition can be the first half of an update that moves the row.  The
	 * triggers of the other partition would then still be to come, and we cannot see them from
	 * here.
	 */
	return transaction_sidecar_level() == LEVEL_MINIMAL && IsLogicalWorker() &&
		   statement_stack_live_executors() == 0 && !has_replica_trigger(rel) &&
		   !(op == SIDECAR_DELETE && rel->rd_rel->relispartition);
}
