/*-------------------------------------------------------------------------
 *
 * batch.h
 *	  Pages that stay pinned until their sidecars are written.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_BATCH_H
#define REMOTE_WAL_SIDECAR_BATCH_H

#include "storage/buf.h"
#include "storage/itemptr.h"
#include "utils/relcache.h"

#include "wal/sidecar_record.h"

typedef struct BatchPage BatchPage;

extern void batch_init(void);
extern int batch_size(void);

/*
 * For the heap hooks.  One that may have pinned a page must call batch_settle() before it returns.
 */
extern BatchPage *batch_begin_change(Relation rel, ItemPointer tid);
extern BatchPage *batch_begin_change_on_same_page(Relation rel, ItemPointer tid);
extern void batch_end_change(BatchPage *page, SidecarOp op, CommandId cid, bool changed);
extern void batch_note_new_tuple(Relation rel, ItemPointer tid, SidecarOp op, CommandId cid);
extern BatchPage *batch_get_page(Relation rel, BlockNumber block, bool for_new_tuples);
extern Buffer batch_page_buffer(const BatchPage *page);
extern bool batch_page_has_changes(const BatchPage *page);
extern void batch_restore_cmin(const BatchPage *page, OffsetNumber offset, int count,
							   CommandId cid);
extern void batch_note(BatchPage *page, SidecarOp op, CommandId cid, OffsetNumber offset,
					   int count);
extern void batch_write(BatchPage *page);
extern void batch_settle(void);
extern void batch_flush_except(const BatchPage *keep);
extern void batch_flush(void);

/* For the statement and transaction hooks */
extern void batch_end_statement(bool no_older_snapshot);
extern void batch_abort_subtransaction(SubTransactionId subid);
extern void batch_pre_commit(void);
extern void batch_end_transaction(void);

#endif
