/*-------------------------------------------------------------------------
 *
 * scope.c
 *	  Which changes get a sidecar: the case of logical apply.
 *
 * An apply worker makes each row change a command of its own, and then drops its
 * snapshot.  Level minimal needs the command id only if something can read with
 * that snapshot, or an older one, after the change.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "replication/logicalworker.h"

#include "sidecar/scope.h"

static bool
has_replica_trigger(Relation rel)
{
	for (int i = 0; rel->trigdesc && i < rel->trigdesc->numtriggers; i++)
	{
		char enabled = rel->trigdesc->triggers[i].tgenabled;

		/* A trigger of the worker's can have set the role. */
		if (enabled == TRIGGER_FIRES_ALWAYS || enabled == TRIGGER_FIRES_ON_REPLICA ||
			SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA)
			return true;
	}
	return false;
}

/* Can this change, which no statement makes, do without a sidecar? */
bool
scope_is_plain_apply(Relation rel, SidecarOp op)
{
	/* A partition's delete can be half of a move, with the other partition's triggers to come. */
	return transaction_sidecar_level() == LEVEL_MINIMAL && IsLogicalWorker() &&
		   statement_stack_live_executors() == 0 && !has_replica_trigger(rel) &&
		   !(op == SIDECAR_DELETE && rel->rd_rel->relispartition);
}
