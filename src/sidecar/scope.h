/*-------------------------------------------------------------------------
 *
 * scope.h
 *	  Which changes get a sidecar.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_SCOPE_H
#define REMOTE_WAL_SIDECAR_SCOPE_H

#include "common/statement_stack.h"
#include "sidecar/batch.h"
#include "wal/logged_table.h"
#include "wal/settings.h"

extern bool scope_is_plain_apply(Relation rel, SidecarOp op);

/*
 * Can changes to this table get sidecars?  This freezes the transaction's settings, if they are
 * not frozen yet (see wal/settings.c).
 */
static inline bool
table_gets_sidecars(Relation rel)
{
	return transaction_sidecar_level() != LEVEL_OFF && is_logged_table(rel);
}

/*
 * Do this command's changes to the table get sidecars?  A transaction's first command has id 0 and
 * can make no combo id, so the 0 that replay leaves is right, and level minimal skips its changes.
 * The exception is when the command's triggers have put pages into the batch.  Its own changes
 * then go through the batch too, and write.c leaves out those whose t_cid is still a plain 0.
 */
static inline bool
command_gets_sidecars(Relation rel, CommandId cid)
{
	return table_gets_sidecars(rel) && (transaction_sidecar_level() == LEVEL_REMOTE ||
										cid != FirstCommandId || batch_size() > 0);
}

/* Does this change to one row get a sidecar?  Logical apply can often do without. */
static inline bool
change_gets_sidecar(Relation rel, SidecarOp op, CommandId cid)
{
	return command_gets_sidecars(rel, cid) &&
		   (likely(in_statement()) || !scope_is_plain_apply(rel, op));
}

#endif
