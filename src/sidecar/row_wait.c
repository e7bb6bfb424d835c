/*-------------------------------------------------------------------------
 *
 * row_wait.c
 *	  Letting go of the batch before a wait for a row.
 *
 * A backend that waits for a row while it keeps pages pinned can deadlock with a VACUUM that waits
 * for one of those pins, and the server's deadlock detector does not see that.  Our background
 * worker would break the cycle by cancelling the VACUUM (see deadlock.c).  But waits for rows are
 * common and can be foreseen.  So the heap hooks call this file before they change or lock a row.
 * If the row looks locked, we write the batch, and wait with no pin that the heap would not hold
 * itself.
 *
 * We hold only a pin or a share lock on the page while we look, so another transaction can lock
 * the row just afterwards.  A deadlock that comes of that is left to the background worker.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "sidecar/pins.h"
#include "sidecar/row_wait.h"
#include "wal/tuple_cid.h"

/*
 * Might changing this tuple mean waiting for another transaction?  This is a cheap guess: any
 * MultiXact counts, and so does any other transaction's XID that is not older than RecentXmin.  A
 * needless "yes" only writes the batch early.
 */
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

/* Has somebody updated or deleted this tuple?  The caller holds the buffer's lock. */
static bool
has_updater(Buffer buffer, OffsetNumber offset)
{
	HeapTupleHeader tuple = tuple_at(BufferGetPage(buffer), offset);

	return tuple && tuple_has_updater(tuple);
}

/*
 * Write the batch if "test", called under a share lock, is true of this tuple.  No other backend
 * can lock a row of a temporary table, so those need no test.
 */
static void
flush_if(Relation rel, ItemPointer tid, bool (*test)(Buffer, OffsetNumber))
{
	Buffer buffer;
	bool result;

	if (batch_size() == 0 || RelationUsesLocalBuffers(rel))
		return;

	buffer = pins_read(rel, ItemPointerGetBlockNumber(tid));
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	result = test(buffer, ItemPointerGetOffsetNumber(tid));
	UnlockReleaseBuffer(buffer);
	if (result)
		batch_flush();
}

/*
 * Before a change to a tuple on a page of the batch, write the other pages if the change might
 * wait.  This page can stay, since the heap pins it during the wait anyway.
 *
 * We read xmax without the content lock if we can.  Our pin prevents new pruning, but an earlier
 * prune may still be moving tuples, and a share lock waits for it.  If we have changed the page,
 * we have locked it since we pinned it, so any such prune is over.
 */
void
row_wait_with_sidecar(const BatchPage *page, OffsetNumber offset)
{
	Buffer buffer;
	bool may_be_pruning;
	bool may_block;

	if (batch_size() == 1)
		return;

	buffer = batch_page_buffer(page);
	may_be_pruning = !batch_page_has_changes(page);
	if (may_be_pruning)
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
	may_block = row_may_block(buffer, offset);
	if (may_be_pruning)
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	if (may_block)
		batch_flush_except(page);
}

/* Before a change that gets no sidecar, write the batch if the change might wait. */
void
row_wait_without_sidecar(Relation rel, ItemPointer tid)
{
	flush_if(rel, tid, row_may_block);
}

/*
 * Before a lock that follows a row's updates, write the batch if the row has an updater.
 * Locking the newer versions can wait, whatever the lock's wait policy.
 */
void
row_wait_newer_versions(Relation rel, ItemPointer tid)
{
	flush_if(rel, tid, has_updater);
}
