/*-------------------------------------------------------------------------
 *
 * announce.h
 *	  Announcing the command that the next row changes belong to.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMAND_ANNOUNCE_H
#define REMOTE_WAL_COMMAND_ANNOUNCE_H

#include "nodes/plannodes.h"
#include "utils/relcache.h"

#include "common/statement_stack.h"
#include "wal/settings.h"

extern void command_announce(Relation rel, CommandId cid);
extern void command_before_truncate(Relation rel);
extern uint64 command_find_query_id(const PlannedStmt *statement, const char *source_text);
extern void command_end_transaction(void);

/* Call this ahead of the heap, which may log TOAST and locks before the change itself. */
static inline void
command_before_change(Relation rel, CommandId cid)
{
	if (unlikely(transaction_wal_settings()->log_commands))
		command_announce(rel, cid);
}

/* pg_stat_statements wipes a utility statement's id, also in a cached plan. */
static inline uint64
command_utility_query_id(const PlannedStmt *statement, const char *source_text)
{
	if (statement->queryId != 0 || IsA(statement->utilityStmt, TransactionStmt))
		return statement->queryId;
	return command_find_query_id(statement, source_text);
}

#endif
