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

/* Can changes to this table get sidecars?  The first call fixes the transaction's level. */
static inline bool
table_gets_sidecars(Relation rel)
{
	return transaction_sidecar_level() != LEVEL_OFF && is_logged_table(rel);
}

/*
 * Do this command's changes to the table get sidecars?  A transaction's first command can make
 * no combo id, so replay gets its changes right.  Level minimal skips them, unless the
 * command's triggers have pinned something.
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
