/*-------------------------------------------------------------------------
 *
 * row_wait.h
 *	  Letting go of the batch before a wait for a row.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_ROW_WAIT_H
#define REMOTE_WAL_SIDECAR_ROW_WAIT_H

#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "sidecar/batch.h"
#include "wal/tuple_cid.h"

extern void row_wait_uncaptured(Relation rel, ItemPointer tid);
extern void row_wait_newer_versions(Relation rel, ItemPointer tid);

/* Might changing this tuple mean waiting for another transaction?  The answer is stale at once. */
static inline bool
row_may_block(Buffer buffer, OffsetNumber offset)
{
	HeapTupleHeader tuple = tuple_at(BufferGetPage(buffer), offset);
	TransactionId xmax;

	if (tuple == NULL || (tuple->t_infomask & (HEAP_XMAX_INVALID | HEAP_XMAX_COMMITTED)))
		return false;

	xmax = HeapTupleHeaderGetRawXmax(tuple);
	return (tuple->t_infomask & HEAP_XMAX_IS_MULTI) ||
		   (!TransactionIdPrecedes(xmax, RecentXmin) && !TransactionIdIsCurrentTransactionId(xmax));
}

/* For a tuple on a page of the batch.  The heap holds a pin on that page itself. */
static inline void
row_wait_captured(const BatchPage *page, OffsetNumber offset)
{
	/* The lock only outwaits a prune that began before our pin.  Any change of ours has done that.
	 */
	bool may_be_pruning = !batch_page_has_changes(page);
	bool may_block;

	if (batch_size() == 1)
		return;

	if (may_be_pruning)
		LockBuffer(batch_page_buffer(page), BUFFER_LOCK_SHARE);
	may_block = row_may_block(batch_page_buffer(page), offset);
	if (may_be_pruning)
		LockBuffer(batch_page_buffer(page), BUFFER_LOCK_UNLOCK);

	if (may_block)
		batch_flush_except(page);
}

#endif
