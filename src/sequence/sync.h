/*-------------------------------------------------------------------------
 *
 * sync.h
 *	  When drawn values are made durable.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_SYNC_H
#define REMOTE_WAL_SEQUENCE_SYNC_H

#include "nodes/plannodes.h"

/* For the wrapper of nextval() and the object access hook */
extern void sync_after_draw(Oid relid);
extern void sync_before_drop(Oid relid);

/* For the statement and transaction hooks */
extern void sync_before_utility(const Node *statement);
extern void sync_after_copy(const Node *statement);
extern void sync_after_writing_statement(const PlannedStmt *plan);
extern void sync_end_statement(bool all_done);
extern bool sync_may_fail_commit(void);
extern void sync_pre_commit(bool is_prepare);
extern void sync_end_transaction(void);

#endif
