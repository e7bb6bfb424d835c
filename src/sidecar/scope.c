/*-------------------------------------------------------------------------
 *
 * scope.c
 *	  Which changes get a sidecar: the case of logical apply.
 *
 * An apply worker makes each row change a command of its own, and then drops its
 * snapshot.  Level minimal needs the command id only if something can read with
 * that snapshot, or an older one, after the change.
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

		/* An earlier trigger may have changed session_replication_role. */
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
	/* A partition's delete can be half of a move, with the other partition's triggers to come. */
	return transaction_sidecar_level() == LEVEL_MINIMAL && IsLogicalWorker() &&
		   statement_stack_live_executors() == 0 && !has_replica_trigger(rel) &&
		   !(op == SIDECAR_DELETE && rel->rd_rel->relispartition);
}
