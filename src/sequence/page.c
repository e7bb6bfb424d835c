/*-------------------------------------------------------------------------
 *
 * page.c
 *	  The access path to a sequence's page: an LSN that covers its values.
 *
 * The page's own LSN does not always do.  log_cnt tells the server how many values
 * it may hand out without logging, and it can be there with no record behind it:
 * cloning a database, SET LOGGED and some forms of ALTER SEQUENCE copy the tuple,
 * log_cnt and all.  A checkpoint can also move the redo pointer past the record
 * between nextval()'s look at it and its dirtying the page.
 *
 * So a page is trusted only if its LSN is that of a record we wrote, and is past
 * the redo pointer.  Otherwise we write one.  It is an ordinary XLOG_SEQ_LOG, which
 * replays without this library.
 *
 * A record for a file that ALTER SEQUENCE has just made is worth nothing without
 * that transaction's commit record, which comes later and may never reach a
 * standby.  Other transactions do not trust it; the one they write follows the
 * commit.
 *
 * Which record we wrote is kept in a slot for each shared buffer, protected by
 * that buffer's content lock.  A slot is never cleared: it names its file, so it
 * does not match a copy of the page that comes to use the same buffer.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "common/shmem.h"
#include "common/stats.h"
#include "compat.h"
#include "sequence/page.h"
#include "sequence/window.h"

StaticAssertDecl(sizeof(xl_seq_rec) == sizeof(RelFileLocator),
				 "a sequence record must start with just the file locator");

typedef struct BufferSlot
{
	XLogRecPtr lsn;
	RelFileLocator locator;
	bool before_commit; /* written by the transaction that made the file */
	Window window;
} BufferSlot;

/* A sequence whose page is pinned and locked */
typedef struct LockedSequence
{
	Relation rel;
	FormData_pg_sequence params;
	Buffer buffer;
	BufferSlot *slot;
	HeapTupleData tuple;
	Form_pg_sequence_data data;
	XLogRecPtr lsn;
} LockedSequence;

static BufferSlot *slots;

static void
lock_page(LockedSequence *seq, int mode)
{
	Page page = BufferGetPage(seq->buffer);
	ItemId item = PageGetItemId(page, FirstOffsetNumber);

	LockBuffer(seq->buffer, mode);
	if (PageGetMaxOffsetNumber(page) != FirstOffsetNumber || !ItemIdIsNormal(item))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("page of sequence \"%s\" does not hold one tuple",
						RelationGetRelationName(seq->rel))));

	seq->tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
	seq->tuple.t_len = ItemIdGetLength(item);
	seq->data = (Form_pg_sequence_data) GETSTRUCT(&seq->tuple);
	seq->lsn = BufferGetLSNAtomic(seq->buffer);
}

/* Leaves the page share-locked.  The sequence must not be temporary. */
static void
open_page(LockedSequence *seq, Relation rel)
{
	HeapTuple params = SearchSysCache1(SEQRELID, ObjectIdGetDatum(RelationGetRelid(rel)));

	if (!HeapTupleIsValid(params))
		elog(ERROR, "cache lookup failed for sequence %u", RelationGetRelid(rel));
	memcpy(&seq->params, GETSTRUCT(params), offsetof(FormData_pg_sequence, seqcycle));
	ReleaseSysCache(params);

	seq->rel = rel;
	seq->buffer = ReadBuffer(rel, 0);
	Assert(!BufferIsLocal(seq->buffer));
	seq->slot = &slots[seq->buffer - 1];
	lock_page(seq, BUFFER_LOCK_SHARE);
}

/* The value so many steps on, which the caller knows to be in range */
static int64
value_after(const LockedSequence *seq, int64 steps)
{
	return (int64) ((uint64) seq->data->last_value +
					(uint64) steps * (uint64) seq->params.seqincrement);
}

/* Did this transaction make the sequence's file? */
static bool
file_is_new(Relation rel)
{
	return rel->rd_createSubid != InvalidSubTransactionId ||
		   RelationFileSubid(rel) != InvalidSubTransactionId;
}

/* Is the slot about this sequence's file, as this transaction knows it? */
static bool
slot_applies(const LockedSequence *seq)
{
	return RelFileLocatorEquals(seq->slot->locator, *RelationGetLocator(seq->rel)) &&
		   seq->slot->before_commit == file_is_new(seq->rel);
}

static bool
last_record_is_ours(const LockedSequence *seq)
{
	return slot_applies(seq) && seq->lsn == seq->slot->lsn;
}

static bool
needs_record(const LockedSequence *seq)
{
	return !last_record_is_ours(seq) || seq->lsn <= GetRedoRecPtr() ||
		   window_is_due(&seq->slot->window, &seq->params,
						 seq->data->last_value, seq->data->log_cnt);
}

static Window
choose_window(const LockedSequence *seq)
{
	const BufferSlot *slot = seq->slot;
	Window window = {.logged_at = GetCurrentTimestamp()};

	/* setval() and RESTART log an exact position.  Leave it exact. */
	if (!seq->data->is_called || (!last_record_is_ours(seq) && seq->data->log_cnt == 0))
		return window;

	/* Unless a checkpoint ended the last window, drawing did. */
	window.size = window_next(slot_applies(seq) ? &slot->window : NULL,
							  &seq->params, seq->data->last_value,
							  slot->lsn > GetRedoRecPtr(), window.logged_at);
	return window;
}

/*
 * Log the state that the sequence will have after a window of values.  That may
 * be less than an earlier record said, but never less than has been handed out.
 */
static void
write_record(LockedSequence *seq)
{
	Window window = choose_window(seq);
	int64 last_value = seq->data->last_value;

	START_CRIT_SECTION();
	MarkBufferDirty(seq->buffer);

	/* On the page itself, which wal_consistency_checking copies into the record */
	seq->data->last_value = value_after(seq, window.size);
	seq->data->log_cnt = 0;

	XLogBeginInsert();
	XLogRegisterBuffer(0, seq->buffer, REGBUF_WILL_INIT);
	XLogRegisterData((char *) RelationGetLocator(seq->rel), sizeof(xl_seq_rec));
	XLogRegisterData((char *) seq->tuple.t_data, seq->tuple.t_len);
	seq->lsn = XLogInsert(RM_SEQ_ID, XLOG_SEQ_LOG);
	PageSetLSN(BufferGetPage(seq->buffer), seq->lsn);

	seq->data->last_value = last_value;
	seq->data->log_cnt = window.size;
	seq->slot->lsn = seq->lsn;
	seq->slot->locator = *RelationGetLocator(seq->rel);
	seq->slot->before_commit = file_is_new(seq->rel);
	seq->slot->window = window;
	END_CRIT_SECTION();

	stats_add(STATS_SEQUENCE_RECORDS, 1);
}

/*
 * An LSN such that replay up to it, or further, leaves the sequence beyond every
 * value handed out so far.  Invalid if the sequence is not WAL-logged.  The
 * caller holds a lock on the sequence.
 */
XLogRecPtr
sequence_page_cover(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	LockedSequence seq;

	if (!RelationNeedsWAL(rel))
	{
		relation_close(rel, NoLock);
		return InvalidXLogRecPtr;
	}

	open_page(&seq, rel);
	if (needs_record(&seq))
	{
		LockBuffer(seq.buffer, BUFFER_LOCK_UNLOCK);
		lock_page(&seq, BUFFER_LOCK_EXCLUSIVE);
		if (needs_record(&seq))
			write_record(&seq);
	}
	UnlockReleaseBuffer(seq.buffer);
	relation_close(rel, NoLock);

	return seq.lsn;
}

/* Only looks. */
SequenceState
sequence_page_state(Relation rel)
{
	LockedSequence seq;
	SequenceState state;

	open_page(&seq, rel);
	state.last_value = seq.data->last_value;
	state.logged_value = value_after(&seq, seq.data->log_cnt);
	state.is_called = seq.data->is_called;
	state.lsn = seq.lsn;
	state.window = last_record_is_ours(&seq) ? seq.slot->window.size : -1;
	UnlockReleaseBuffer(seq.buffer);

	return state;
}

static Size
slots_size(void)
{
	return mul_size(NBuffers, sizeof(BufferSlot));
}

static void
slots_attach(void *memory, bool found)
{
	slots = memory;
}

void
sequence_page_init(void)
{
	static ShmemArea area = {"remote_wal sequence slots", slots_size, slots_attach};

	window_init();
	shmem_register(&area);
}
