/*-------------------------------------------------------------------------
 *
 * heap.c
 *	  The heap hooks, which learn which tuples a statement changes.
 *
 * Replay sets a tuple's command id to 0, so we log the ids in records of our own, called
 * sidecars.  The hooks here note each changed tuple in the batch (sidecar/batch.c), which keeps
 * its page pinned until the sidecar is written.  They also have command records and file
 * records written ahead of the changes that those describe.
 *
 * No supported hook sees the TIDs of COPY, row locks or logical apply, and a table access
 * method of our own would make users' tables depend on the extension.  So we replace the
 * callbacks in the heap's own TableAmRoutine.
 *
 * The heap unpins a page before it returns to us, and in that gap the page can be evicted, and
 * storage can rebuild it from WAL that has no sidecar yet.  An old tuple's page is therefore
 * pinned before the call.  A new tuple's page is not known until after it, but its command id
 * is, and we write that onto the tuple again.
 *
 * A heap hook enters with no buffer lock, and holds none across a call to the heap or a call
 * that can write the batch.  A hook that may have pinned a page calls batch_settle() before it
 * returns, to bring the batch back within its limits.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "storage/bufmgr.h"

#include "command/announce.h"
#include "command/files.h"
#include "common/overwrite.h"
#include "compat.h"
#include "heap.h"
#include "sidecar/batch.h"
#include "sidecar/pins.h"
#include "sidecar/row_wait.h"
#include "sidecar/scope.h"
#include "wal/settings.h"
#include "wal/tuple_cid.h"

/* The callbacks as we found them */
static TableAmRoutine heap;

/* Insert a tuple, and note it in the batch if it gets a sidecar. */
static void
hook_insert(Relation rel, TupleTableSlot *slot, CommandId cid, InsertOptions options,
			struct BulkInsertStateData *bistate)
{
	/*
	 * A row that logical apply inserts may do without a sidecar, since each has a command of
	 * its own.  A bulk insert, such as a subscription's table synchronization, uses one command
	 * for all its rows, so it does not get that exemption.
	 */
	bool gets_sidecar =
		bistate ? command_gets_sidecars(rel, cid) : change_gets_sidecar(rel, SIDECAR_INSERT, cid);

	if (bistate)
		statement_stack_note_bulk_insert();
	command_before_change(rel, cid);
	heap.tuple_insert(rel, slot, cid, options, bistate);
	if (gets_sidecar)
		batch_note_new_tuple(rel, &slot->tts_tid, SIDECAR_INSERT, cid);
}

/*
 * Insert many tuples, and note each run of consecutive offsets as one change.  Every run gets
 * its command id again, since even a page that is in the batch now may have been unpinned
 * after the heap filled it.
 */
static void
hook_multi_insert(Relation rel, TupleTableSlot **slots, int nslots, CommandId cid,
				  InsertOptions options, struct BulkInsertStateData *bistate)
{
	bool gets_sidecar = command_gets_sidecars(rel, cid);
	int count;

	statement_stack_note_bulk_insert();
	if (nslots > 0)
		command_before_change(rel, cid);
	heap.multi_insert(rel, slots, nslots, cid, options, bistate);
	if (!gets_sidecar)
		return;

	for (int first = 0; first < nslots; first += count)
	{
		BlockNumber block = ItemPointerGetBlockNumber(&slots[first]->tts_tid);
		OffsetNumber offset = ItemPointerGetOffsetNumber(&slots[first]->tts_tid);
		BatchPage *page = batch_get_page(rel, block, true);

		for (count = 1; first + count < nslots; count++)
		{
			ItemPointer tid = &slots[first + count]->tts_tid;

			if (ItemPointerGetOffsetNumber(tid) != offset + count ||
				ItemPointerGetBlockNumber(tid) != block)
				break;
		}
		batch_restore_cmin(page, offset, count, cid);
		batch_note(page, SIDECAR_INSERT, cid, offset, count);
		batch_settle();
	}
}

/*
 * Insert a tuple for INSERT ... ON CONFLICT.  Replay loses the speculative token as well as the
 * command id, and no sidecar carries it.  So the page gets a pin of its own, outside the batch,
 * until the insertion completes.
 */
static void
hook_insert_speculative(Relation rel, TupleTableSlot *slot, CommandId cid, InsertOptions options,
						struct BulkInsertStateData *bistate, uint32 token)
{
	bool gets_sidecar = table_gets_sidecars(rel);
	HeapTupleHeader tuple;
	Buffer buffer;

	command_before_change(rel, cid);
	heap.tuple_insert_speculative(rel, slot, cid, options, bistate, token);
	if (!gets_sidecar)
		return;

	buffer = pins_keep_speculative(rel, ItemPointerGetBlockNumber(&slot->tts_tid));
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	tuple = own_tuple(BufferGetPage(buffer), ItemPointerGetOffsetNumber(&slot->tts_tid));
	HeapTupleHeaderSetCmin(tuple, cid);
	HeapTupleHeaderSetSpeculativeToken(tuple, token);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
}

/* Confirm or kill a speculative tuple, and hand its page over to the batch. */
static void
hook_complete_speculative(Relation rel, TupleTableSlot *slot, uint32 token, bool succeeded)
{
	OffsetNumber offset = ItemPointerGetOffsetNumber(&slot->tts_tid);
	BatchPage *page;

	heap.tuple_complete_speculative(rel, slot, token, succeeded);
	if (!table_gets_sidecars(rel))
		return;

	page = batch_get_page(rel, ItemPointerGetBlockNumber(&slot->tts_tid), true);
	pins_release_speculative(batch_page_buffer(page));

	if (succeeded)
	{
		CommandId cid;

		LockBuffer(batch_page_buffer(page), BUFFER_LOCK_SHARE);
		cid = HeapTupleHeaderGetCmin(own_tuple(BufferGetPage(batch_page_buffer(page)), offset));
		LockBuffer(batch_page_buffer(page), BUFFER_LOCK_UNLOCK);
		batch_note(page, SIDECAR_INSERT, cid, offset, 1);
	}
	batch_settle();
}

/*
 * Prepare to update or delete a tuple.  Return its page, which is now in the batch, or NULL if
 * the change gets no sidecar.  If the previous change was on the same page, that page is in the
 * batch already, so we give this change a sidecar without asking whether it needs one.
 */
static inline BatchPage *
before_old_tuple(Relation rel, ItemPointer tid, SidecarOp op, CommandId cid)
{
	BatchPage *page;

	command_before_change(rel, cid);
	page = batch_begin_change_on_same_page(rel, tid);
	if (page)
		return page;
	if (change_gets_sidecar(rel, op, cid))
		return batch_begin_change(rel, tid);

	row_wait_without_sidecar(rel, tid);
	return NULL;
}

/*
 * Delete a tuple.  The first try does not wait, so that we can release the batch's other pages
 * before a wait for the row.  VACUUM may wait for our pins, and the server would not see a
 * deadlock through them.
 */
static TM_Result
hook_delete(TUPLE_DELETE_PARAMS)
{
	OffsetNumber offset = ItemPointerGetOffsetNumber(tid);
	BatchPage *page = before_old_tuple(rel, tid, SIDECAR_DELETE, cid);
	TM_Result result;

	if (page == NULL)
		return heap.tuple_delete(TUPLE_DELETE_ARGS(wait));

	result = heap.tuple_delete(TUPLE_DELETE_ARGS(false));
	if (unlikely(result == TM_BeingModified && wait))
	{
		/*
		 * The heap returns TM_BeingModified even for a row that only we have locked, so
		 * row_wait_with_sidecar() checks whether we could really have to wait.
		 */
		row_wait_with_sidecar(page, offset);
		result = heap.tuple_delete(TUPLE_DELETE_ARGS(true));
	}

	batch_end_change(page, SIDECAR_DELETE, cid, result == TM_Ok);
	batch_settle();
	return result;
}

/* Update a tuple, and note both its old and its new version. */
static TM_Result
hook_update(TUPLE_UPDATE_PARAMS)
{
	/* Save the offset now, since otid may point to the slot's TID, which the heap overwrites. */
	OffsetNumber offset = ItemPointerGetOffsetNumber(otid);
	BatchPage *page = before_old_tuple(rel, otid, SIDECAR_UPDATE_OLD, cid);
	TM_Result result;

	/*
	 * heap_update() asserts that it is allowed to wait, so we cannot first try without waiting,
	 * as hook_delete() does.
	 */
	if (page)
		row_wait_with_sidecar(page, offset);

	result = heap.tuple_update(TUPLE_UPDATE_ARGS);
	if (page == NULL)
		return result;

	/*
	 * "page" is still valid.  The heap looks at index expressions but runs none, so no other
	 * statement can have written the batch during the call.
	 */
	batch_end_change(page, SIDECAR_UPDATE_OLD, cid, result == TM_Ok);
	if (result == TM_Ok)
		batch_note_new_tuple(rel, &slot->tts_tid, SIDECAR_UPDATE_NEW, cid);
	else
		batch_settle();
	return result;
}

/*
 * Note the lock that we have just logged on the slot's tuple, because replaying a row lock
 * erases t_cid.  The slot has had the page pinned since before the lock was logged, so the
 * page cannot have been rebuilt.
 */
static void
note_lock(Relation rel, TupleTableSlot *slot)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) slot)->buffer;
	OffsetNumber offset = ItemPointerGetOffsetNumber(&slot->tts_tid);
	HeapTupleHeader tuple;
	BatchPage *page;
	bool being_updated;
	bool inserted_by_us;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	tuple = own_tuple(BufferGetPage(buffer), offset);
	being_updated = tuple_has_updater(tuple);
	inserted_by_us = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(tuple));
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	/*
	 * Only a tuple's inserter and its updater read t_cid.  So at level minimal a tuple with no
	 * updater needs a sidecar only if we inserted it, and not even then in logical apply if
	 * nothing can read after the lock.
	 */
	if (!being_updated && transaction_sidecar_level() == LEVEL_MINIMAL &&
		(!inserted_by_us || (!in_statement() && scope_is_plain_apply(rel, SIDECAR_LOCK))))
		return;

	page = batch_get_page(rel, BufferGetBlockNumber(buffer), false);
	batch_note(page, SIDECAR_LOCK, InvalidCommandId, offset, 1);

	/* Write the sidecar now, since the updater needs it even if we abort or drop our batch. */
	if (being_updated)
		batch_write(page);
	batch_settle();
}

/*
 * Lock a tuple.  If we keep any pins, try first without waiting, and write the batch before a
 * wait, for the reason given at hook_delete().
 */
static TM_Result
hook_lock(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot, CommandId cid,
		  LockTupleMode mode, LockWaitPolicy wait_policy, uint8 flags, TM_FailureData *tmfd)
{
	ItemPointerData first_tid = *tid;
	TM_Result result = TM_WouldBlock;
	bool gets_sidecar = table_gets_sidecars(rel);
	XLogRecPtr wal_before;

	if (flags & TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS)
		row_wait_newer_versions(rel, tid);

	wal_before = XactLastRecEnd;
	if (batch_size() > 0 && wait_policy == LockWaitBlock)
	{
		result = heap.tuple_lock(rel, tid, snapshot, slot, cid, mode, LockWaitSkip, flags, tmfd);
		if (result == TM_WouldBlock)
		{
			/* Start over, so that tmfd tells of the whole chain of versions. */
			*tid = first_tid;
			batch_flush();
		}
	}
	if (result == TM_WouldBlock)
		result = heap.tuple_lock(rel, tid, snapshot, slot, cid, mode, wait_policy, flags, tmfd);

	/*
	 * Only a lock that was logged needs a sidecar.  A lock that we held already is not logged
	 * again and assigns no XID, so check that we wrote WAL and have an XID.
	 */
	if (gets_sidecar && result == TM_Ok && XactLastRecEnd != wal_before &&
		TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
		note_lock(rel, slot);
	return result;
}

/*
 * Truncating a relation in place drops its buffers in a critical section, where a pin of ours
 * is a PANIC.  The utility hook wrote the batch when the statement began, but a BEFORE TRUNCATE
 * trigger can have pinned pages since then, so we write it again.
 */
static void
hook_truncate(Relation rel)
{
	batch_flush();
	command_before_truncate(rel);
	files_before_truncate(rel);
	heap.relation_nontransactional_truncate(rel);
}

/*
 * Give a relation a new file, which is how TRUNCATE usually empties a table.  A relation that
 * is being created comes here too, but loses no file and so gets no file record.  We recognise
 * it because it has the new locator already.
 */
static void
hook_new_file(Relation rel, const RelFileLocator *locator, char persistence,
			  TransactionId *freeze_xid, MultiXactId *min_multi)
{
	command_before_truncate(rel);
	if (!RelFileLocatorEquals(*locator, *RelationGetLocator(rel)))
		files_before_truncate(rel);
	heap.relation_set_new_filelocator(rel, locator, persistence, freeze_xid, min_multi);
}

/* Copy a relation's file to another tablespace. */
static void
hook_move(Relation rel, const RelFileLocator *locator)
{
	files_before_move(rel);
	heap.relation_copy_data(rel, locator);
}

/* Install the heap hooks.  Return NULL, or the reason why they could not be installed. */
const char *
heap_hooks_init(void)
{
	const TableAmRoutine *routine = GetHeapamTableAmRoutine();
	TableAmRoutine wrapped = *routine;

	heap = *routine;
	wrapped.tuple_insert = hook_insert;
	wrapped.multi_insert = hook_multi_insert;
	wrapped.tuple_insert_speculative = hook_insert_speculative;
	wrapped.tuple_complete_speculative = hook_complete_speculative;
	wrapped.tuple_delete = hook_delete;
	wrapped.tuple_update = hook_update;
	wrapped.tuple_lock = hook_lock;
	wrapped.relation_nontransactional_truncate = hook_truncate;
	wrapped.relation_set_new_filelocator = hook_new_file;
	wrapped.relation_copy_data = hook_move;

	return overwrite_constant(routine, &wrapped, sizeof(wrapped));
}
