/*-------------------------------------------------------------------------
 *
 * catalog_redo.c
 *	  remote_wal.replay_catalogs: command ids for system catalogs.
 *
 * Catalog changes do not pass through the table access method, so they get no
 * sidecars.  But at wal_level = logical the server writes an XLOG_HEAP2_NEW_CID
 * record ahead of each one, and ignores it in replay.  We chain the heap's redo
 * routines, remember those records, and stamp the tuple once its change has been
 * replayed.  Other backends' records can lie between the two.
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

/* A hash key, so it has no padding */
typedef struct TupleChange
{
	RelFileLocator locator;
	BlockNumber block;
	uint32 offset;
	TransactionId xid;
} TupleChange;

typedef struct AnnouncedCid
{
	TupleChange change;
	CommandId t_cid;
	bool combo;
} AnnouncedCid;

static bool replay_catalogs;
static HTAB *announced;
static void (*next_heap_redo)(XLogReaderState *record);
static void (*next_heap2_redo)(XLogReaderState *record);

static TupleChange
change_in(XLogReaderState *record, uint8 block_id, OffsetNumber offset)
{
	TupleChange change = {.offset = offset, .xid = XLogRecGetXid(record)};

	XLogRecGetBlockTag(record, block_id, &change.locator, NULL, &change.block);
	return change;
}

/* The page can be missing, if later WAL drops or truncates the relation. */
static Buffer
lock_page(const TupleChange *change)
{
	Buffer buffer = XLogReadBufferExtended(change->locator, MAIN_FORKNUM, change->block,
										   RBM_NORMAL_NO_LOG, InvalidBuffer);

	if (BufferIsValid(buffer))
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	return buffer;
}

/* Set the command id, unless the page is already ahead of this record. */
static void
stamp(XLogReaderState *record, const AnnouncedCid *cid)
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
	AnnouncedCid *cid;

	if (announced == NULL)
	{
		HASHCTL ctl = {.keysize = sizeof(TupleChange), .entrysize = sizeof(AnnouncedCid)};

		announced =
			hash_create("remote_wal catalog command ids", 256, &ctl, HASH_ELEM | HASH_BLOBS);
	}

	cid = hash_search(announced, &change, HASH_ENTER, NULL);
	cid->combo = xlrec->combocid != InvalidCommandId;
	if (cid->combo)
		cid->t_cid = xlrec->combocid;
	else
		cid->t_cid = xlrec->cmax != InvalidCommandId ? xlrec->cmax : xlrec->cmin;
}

static void
stamp_if_announced(XLogReaderState *record, uint8 block_id, OffsetNumber offset)
{
	TupleChange change;
	const AnnouncedCid *cid;

	if (announced == NULL || hash_get_num_entries(announced) == 0)
		return;

	change = change_in(record, block_id, offset);
	cid = hash_search(announced, &change, HASH_FIND, NULL);
	if (cid)
	{
		stamp(record, cid);
		hash_search(announced, &change, HASH_REMOVE, NULL);
	}
}

/* A row lock leaves t_cid alone on the primary, but its replay clears it. */
static void
redo_lock(XLogReaderState *record)
{
	const xl_heap_lock *xlrec = (xl_heap_lock *) XLogRecGetData(record);
	AnnouncedCid before = {.change = change_in(record, 0, xlrec->offnum)};

	/* An image brings its own t_cid, and the page it replaces may be torn. */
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
		stamp_if_announced(record, 0, ((const xl_heap_insert *) data)->offnum);
	else if (op == XLOG_HEAP_DELETE)
		stamp_if_announced(record, 0, ((const xl_heap_delete *) data)->offnum);
	else if (op == XLOG_HEAP_UPDATE || op == XLOG_HEAP_HOT_UPDATE)
	{
		const xl_heap_update *xlrec = data;

		stamp_if_announced(record, XLogRecHasBlockRef(record, 1) ? 1 : 0, xlrec->old_offnum);
		stamp_if_announced(record, 0, xlrec->new_offnum);
	}
}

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

		/* A record that starts a page stores no offsets. */
		for (int i = 0; i < xlrec->ntuples; i++)
			stamp_if_announced(record, 0, starts_page ? FirstOffsetNumber + i : xlrec->offsets[i]);
	}
}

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
