/*-------------------------------------------------------------------------
 *
 * row_wait.c
 *	  Letting go of the batch before a wait for a row.
 *
 * The server's deadlock detector does not see VACUUM waiting for a pin.  The worker
 * would break such a cycle by cancelling the VACUUM, but waits for rows are common
 * and can be foreseen, so we wait for one with no pin but the heap's own.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "sidecar/pins.h"
#include "sidecar/row_wait.h"

static bool
has_updater(Buffer buffer, OffsetNumber offset)
{
	HeapTupleHeader tuple = tuple_at(BufferGetPage(buffer), offset);

	return tuple && tuple_has_updater(tuple);
}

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

/* Before a change that gets no sidecar itself */
void
row_wait_uncaptured(Relation rel, ItemPointer tid)
{
	flush_if(rel, tid, row_may_block);
}

/* Locking a row's newer versions too can wait, whatever the lock's wait policy. */
void
row_wait_newer_versions(Relation rel, ItemPointer tid)
{
	flush_if(rel, tid, has_updater);
}
