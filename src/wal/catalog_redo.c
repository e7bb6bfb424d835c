/*-------------------------------------------------------------------------
 *
 * catalog_redo.c
 *	  remote_wal.replay_catalogs: command ids for system catalogs.
 *
 * Replay loses the command ids of catalog tuples like any others.  Catalog changes do not pass
 * through the table access method, so they get no sidecars.  But at wal_level = logical the server
 * writes an XLOG_HEAP2_NEW_CID record with the command id ahead of each one, and ignores that
 * record in replay.
 *
 * With remote_wal.replay_catalogs, we wrap the heap's redo routines and remember each such record.
 * Once the change itself has been replayed, we "stamp" the tuple: we store the command id in it.
 * Other backends' records can lie between the NEW_CID record and its change, so we keep the ids in
 * a hash table.
 *
 * Only the process that replays WAL runs this code, so the hash table needs no lock.  A tuple is
 * stamped under its page's exclusive lock, and only if the page's LSN is that of the record just
 * replayed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogutils.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"
#include "utils/hsearch.h"

#include "compat.h"
#include "wal/catalog_redo.h"
#include "wal/tuple_cid.h"

/* One transaction's change to one tuple.  This is a hash key, so it must have no padding. */
typedef struct TupleChange
{
	RelFileLocator locator;
	BlockNumber block;
	uint32 offset;
	TransactionId xid;
} TupleChange;

/* The command id that a tuple must have once the change has been replayed */
typedef struct RememberedCid
{
	TupleChange change;
	CommandId t_cid;
	bool combo;
} RememberedCid;

static bool replay_catalogs;
static HTAB *remembered; /* of RememberedCid; NULL until the first NEW_CID record */
static void (*next_heap_redo)(XLogReaderState *record);
static void (*next_heap2_redo)(XLogReaderState *record);

/* Return the hash key for this record's change to a tuple in one of its blocks. */
static TupleChange
change_in(XLogReaderState *record, uint8 block_id, OffsetNumber offset)
{
	TupleChange change = {.offset = offset, .xid = XLogRecGetXid(record)};

	XLogRecGetBlockTag(record, block_id, &change.locator, NULL, &change.block);
	return change;
}

/*
 * Pin and exclusively lock the page of a change.  Return InvalidBuffer if the page is
 * missing, as it can be when later WAL drops or truncates the relation.
 */
static Buffer
lock_page(const TupleChange *change)
{
	Buffer buffer = XLogReadBufferExtended(change->locator, MAIN_FORKNUM, change->block,
										   RBM_NORMAL_NO_LOG, InvalidBuffer);

	if (BufferIsValid(buffer))
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	return buffer;
}

/*
 * Set a tuple's command id after the heap has replayed "record".  Leave alone a page that
 * is already ahead of the record, since it may hold a later id.
 */
static void
stamp(XLogReaderState *record, const RememberedCid *cid)
{
	Buffer buffer = lock_page(&cid->change);
	HeapTupleHeader tuple;

	if (!BufferIsValid(buffer))
		return;

	tuple = tuple_at(BufferGetPage(buffer), cid->change.offset);
	if (tuple && PageGetLSN(BufferGetPage(buffer)) == record->EndRecPtr)
	{
		tuple_set_cid(tuple, cid->t_cid, cid->combo);
		MarkBufferDirty(buffer);
	}
	UnlockReleaseBuffer(buffer);
}

/*
 * Remember the id in an XLOG_HEAP2_NEW_CID record until its change is replayed.  The tuple
 * header has one field, which holds the combo id if there is one, otherwise cmax if that
 * is set, otherwise cmin.
 */
static void
remember_new_cid(XLogReaderState *record)
{
	const xl_heap_new_cid *xlrec = (xl_heap_new_cid *) XLogRecGetData(record);
	TupleChange change = {
		.locator = NewCidGetLocator(xlrec),
		.block = ItemPointerGetBlockNumber(&xlrec->target_tid),
		.offset = ItemPointerGetOffsetNumber(&xlrec->target_tid),
		.xid = XLogRecGetXid(record),
	};
	RememberedCid *cid;

	if (remembered == NULL)
	{
		HASHCTL ctl = {.keysize = sizeof(TupleChange), .entrysize = sizeof(RememberedCid)};

		remembered =
			hash_create("remote_wal catalog command ids", 256, &ctl, HASH_ELEM | HASH_BLOBS);
	}

	cid = hash_search(remembered, &change, HASH_ENTER, NULL);
	cid->combo = xlrec->combocid != InvalidCommandId;
	if (cid->combo)
		cid->t_cid = xlrec->combocid;
	else
		cid->t_cid = xlrec->cmax != InvalidCommandId ? xlrec->cmax : xlrec->cmin;
}

/* If a NEW_CID record came ahead of this change, stamp the tuple and forget the id. */
static void
stamp_if_remembered(XLogReaderState *record, uint8 block_id, OffsetNumber offset)
{
	TupleChange change;
	const RememberedCid *cid;

	if (remembered == NULL || hash_get_num_entries(remembered) == 0)
		return;

	change = change_in(record, block_id, offset);
	cid = hash_search(remembered, &change, HASH_FIND, NULL);
	if (cid)
	{
		stamp(record, cid);
		hash_search(remembered, &change, HASH_REMOVE, NULL);
	}
}

/*
 * Replay a row lock, and keep the tuple's command id.  On the primary a lock leaves t_cid
 * alone, but the heap's replay clears it, and no NEW_CID record comes with a lock.
 */
static void
redo_lock(XLogReaderState *record)
{
	const xl_heap_lock *xlrec = (xl_heap_lock *) XLogRecGetData(record);
	RememberedCid before = {.change = change_in(record, 0, xlrec->offnum)};

	/*
	 * A page image brings its own t_cid, and the page that it replaces may be torn, so we
	 * do not read that page.
	 */
	Buffer buffer = XLogRecBlockImageApply(record, 0) ? InvalidBuffer : lock_page(&before.change);

	if (BufferIsValid(buffer))
	{
		HeapTupleHeader tuple = tuple_at(BufferGetPage(buffer), xlrec->offnum);

		if (tuple)
		{
			before.t_cid = HeapTupleHeaderGetRawCommandId(tuple);
			before.combo = tuple_is_combo(tuple);
		}
		UnlockReleaseBuffer(buffer);
	}

	next_heap_redo(record);

	if (before.t_cid != FirstCommandId || before.combo)
		stamp(record, &before);
}

/* Replay a Heap record with the server's routine, then stamp the tuples that it changed. */
static void
catalog_heap_redo(XLogReaderState *record)
{
	uint8 op = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	const void *data = XLogRecGetData(record);

	if (op == XLOG_HEAP_LOCK)
	{
		redo_lock(record);
		return;
	}

	next_heap_redo(record);

	if (op == XLOG_HEAP_INSERT)
		stamp_if_remembered(record, 0, ((const xl_heap_insert *) data)->offnum);
	else if (op == XLOG_HEAP_DELETE)
		stamp_if_remembered(record, 0, ((const xl_heap_delete *) data)->offnum);
	else if (op == XLOG_HEAP_UPDATE || op == XLOG_HEAP_HOT_UPDATE)
	{
		const xl_heap_update *xlrec = data;

		/* The old tuple is in block 1, unless it shares block 0 with the new one. */
		stamp_if_remembered(record, XLogRecHasBlockRef(record, 1) ? 1 : 0, xlrec->old_offnum);
		stamp_if_remembered(record, 0, xlrec->new_offnum);
	}
}

/*
 * Replay a Heap2 record with the server's routine.  Then remember the id of a NEW_CID
 * record, or stamp the tuples of a multi-insert.
 */
static void
catalog_heap2_redo(XLogReaderState *record)
{
	uint8 info = XLogRecGetInfo(record);

	next_heap2_redo(record);

	if ((info & XLOG_HEAP_OPMASK) == XLOG_HEAP2_NEW_CID)
		remember_new_cid(record);
	else if ((info & XLOG_HEAP_OPMASK) == XLOG_HEAP2_MULTI_INSERT)
	{
		const xl_heap_multi_insert *xlrec = (xl_heap_multi_insert *) XLogRecGetData(record);
		bool starts_page = (info & XLOG_HEAP_INIT_PAGE) != 0;

		/* A record that initializes its page stores no offsets; they count up from the first. */
		for (int i = 0; i < xlrec->ntuples; i++)
			stamp_if_remembered(record, 0, starts_page ? FirstOffsetNumber + i : xlrec->offsets[i]);
	}
}

/* Define remote_wal.replay_catalogs, and chain the heap's redo routines if it is on. */
void
catalog_redo_init(void)
{
	DefineCustomBoolVariable("remote_wal.replay_catalogs",
							 "Restores command ids in system catalogs during replay.",
							 "Needs WAL that was written with \"wal_level\" set to \"logical\".",
							 &replay_catalogs, false, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	if (!replay_catalogs)
		return;

	next_heap_redo = RmgrTable[RM_HEAP_ID].rm_redo;
	RmgrTable[RM_HEAP_ID].rm_redo = catalog_heap_redo;
	next_heap2_redo = RmgrTable[RM_HEAP2_ID].rm_redo;
	RmgrTable[RM_HEAP2_ID].rm_redo = catalog_heap2_redo;
}
