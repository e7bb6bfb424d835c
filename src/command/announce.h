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

extern void command_before_change(Relation rel, CommandId cid);
extern void command_before_truncate(Relation rel);
extern uint64 command_utility_query_id(const PlannedStmt *statement, const char *source_text);
extern void command_end_transaction(void);

#endif
