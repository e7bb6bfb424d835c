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
 * the redo pointer.  Otherwise we write one.
 *
 * A record for a file that ALTER SEQUENCE has just made is worth nothing without
 * that transaction's commit record, which comes later and may never reach a
 * standby.  Other transactions do not trust it; the one they write follows the
 * commit.
 *
 * A window is renewed before it runs out.  While the record before the last still
 * covers the page, a draw waits for that one, which has long been on its way.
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
#include "commands/sequence.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "common/shmem.h"
#include "compat.h"
#include "sequence/page.h"
#include "sequence/standby_wait.h"
#include "sequence/tuple.h"
#include "sequence/window.h"
#include "sequence/window_expiry.h"

typedef struct BufferSlot
{
	XLogRecPtr lsn;
	RelFileLocator locator;
	bool before_commit; /* written by the transaction that made the file */
	Window window;

	/* The record before this one, if that was ours too; and how many values further it reached */
	XLogRecPtr previous_lsn;
	int64 previous_lead;
} BufferSlot;

/* A sequence whose page is pinned and locked */
typedef struct LockedSequence
{
	Relation rel;
	FormData_pg_sequence params;
	Buffer buffer;
	BufferSlot *slot;
	Form_pg_sequence_data data;
	XLogRecPtr lsn;
} LockedSequence;

static BufferSlot *slots;

static void
lock_page(LockedSequence *seq, int lock_type)
{
	LockBuffer(seq->buffer, lock_type);
	seq->data = sequence_tuple(seq->buffer);
	if (seq->data == NULL)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("page of sequence \"%s\" does not hold one tuple",
							   RelationGetRelationName(seq->rel))));
	seq->lsn = BufferGetLSNAtomic(seq->buffer);
}

/* Leaves the page share-locked.  The sequence must not be temporary. */
static void
open_page(LockedSequence *seq, Relation rel)
{
	static Buffer recent;
	HeapTuple params = SearchSysCache1(SEQRELID, ObjectIdGetDatum(RelationGetRelid(rel)));

	if (!HeapTupleIsValid(params))
		elog(ERROR, "cache lookup failed for sequence %u", RelationGetRelid(rel));
	memcpy(&seq->params, GETSTRUCT(params), offsetof(FormData_pg_sequence, seqcycle));
	ReleaseSysCache(params);

	seq->rel = rel;

	/* Most sessions draw from one sequence over and over; spare those the lookup. */
	if (!BufferIsValid(recent) ||
		!ReadRecentBuffer(*RelationGetLocator(rel), MAIN_FORKNUM, 0, recent))
		recent = ReadBuffer(rel, 0);
	seq->buffer = recent;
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
needs_record(const LockedSequence *seq, const Draw *draw)
{
	return !last_record_is_ours(seq) || seq->lsn <= GetRedoRecPtr() ||
		   (draw->evidence != DRAW_DOUBTFUL &&
			window_is_due(&seq->slot->window, &seq->params, seq->data->last_value,
						  seq->data->log_cnt, draw->log_ahead));
}

/* How many values to log ahead.  What may not be a draw must not make a gap. */
static int32
choose_window(const LockedSequence *seq, const Draw *draw, TimestampTz now)
{
	const BufferSlot *slot = seq->slot;
	int32 size;

	/* setval(), RESTART and the worker log an exact position.  Leave it exact. */
	if (!seq->data->is_called || (!last_record_is_ours(seq) && seq->data->log_cnt == 0))
		return 0;

	/* So does a checkpoint, unless somebody draws after it. */
	if (seq->lsn <= GetRedoRecPtr() && draw->evidence != DRAW_SEEN)
		return 0;

	if (draw->evidence == DRAW_DOUBTFUL)
		return window_next(NULL, &seq->params, seq->data->last_value,
						   (int) Min(seq->data->log_cnt, draw->log_ahead), false, now);

	/* Unless a checkpoint ended the last window, drawing did. */
	size = window_next(slot_applies(seq) ? &slot->window : NULL, &seq->params,
					   seq->data->last_value, draw->log_ahead, slot->lsn > GetRedoRecPtr(), now);

	/* The worker must not touch a file that may yet vanish.  The commit narrows those. */
	if (size > BASE_WINDOW && !file_is_new(seq->rel) &&
		!expiry_enlist(RelationGetLocator(seq->rel), now))
		return BASE_WINDOW;
	return size;
}

static void
write_record(LockedSequence *seq, Window window)
{
	XLogRecPtr previous_lsn = last_record_is_ours(seq) ? seq->lsn : InvalidXLogRecPtr;
	int64 previous_lead = seq->data->log_cnt - window.size;

	seq->lsn = sequence_tuple_log(seq->buffer, RelationGetLocator(seq->rel),
								  value_after(seq, window.size), window.size);
	*seq->slot = (BufferSlot){
		.lsn = seq->lsn,
		.locator = *RelationGetLocator(seq->rel),
		.before_commit = file_is_new(seq->rel),
		.window = window,
		.previous_lsn = previous_lsn,
		.previous_lead = previous_lead,
	};
}

static void
relock_exclusively(LockedSequence *seq)
{
	LockBuffer(seq->buffer, BUFFER_LOCK_UNLOCK);
	lock_page(seq, BUFFER_LOCK_EXCLUSIVE);
}

/*
 * Is the record before the last enough?  Recovery must not start after it, it must
 * reach the page's position, and it must not make a larger gap than is allowed.
 */
static bool
previous_record_covers(const LockedSequence *seq, const Draw *draw)
{
	int64 values_left = seq->data->log_cnt + seq->slot->previous_lead;

	Assert(last_record_is_ours(seq));
	return values_left >= 0 && values_left <= draw->log_ahead &&
		   seq->slot->previous_lsn > GetRedoRecPtr();
}

static XLogRecPtr
cover_page(Relation rel, const Draw *draw)
{
	/* The last record that one of our draws needed before it was flushed */
	static XLogRecPtr outrun_lsn;
	LockedSequence seq;
	bool renewed = false;
	XLogRecPtr covering;

	open_page(&seq, rel);
	if (needs_record(&seq, draw))
	{
		relock_exclusively(&seq);
		renewed = needs_record(&seq, draw);
		if (renewed)
		{
			TimestampTz now = GetCurrentTimestamp();
			const Window *last = slot_applies(&seq) ? &seq.slot->window : NULL;
			bool outrun =
				last_record_is_ours(&seq) && (seq.lsn == outrun_lsn || XLogNeedsFlush(seq.lsn));

			write_record(&seq, window_begin(last, choose_window(&seq, draw, now), outrun, now));
		}
	}
	covering = previous_record_covers(&seq, draw) ? seq.slot->previous_lsn : seq.lsn;
	UnlockReleaseBuffer(seq.buffer);

	if (!renewed && covering == seq.lsn && XLogNeedsFlush(covering))
		outrun_lsn = covering;
	if (renewed && covering != seq.lsn)
		standby_wait_request_flush(seq.lsn);
	return covering;
}

/*
 * Return what must be durable for the values that have been drawn from a sequence,
 * and write a record if the page has none that we trust.  The caller holds a draw's
 * lock on the sequence.
 */
Cover
sequence_page_cover(Draw draw, bool committing)
{
	Relation rel;
	Cover cover = {0};

	Assert(draw.evidence != DRAW_NONE);

	/*
	 * A nextval() that fails on a standby leaves its lock behind, and on 15 a user can
	 * clear XactReadOnly there.  Writing WAL during recovery would be a PANIC.
	 */
	if (RecoveryInProgress())
		return cover;

	rel = relation_open(draw.relid, NoLock);
	cover.needs_commit = RelationIsPermanent(rel) && file_is_new(rel);
	cover.replaced_file = RelationFileSubid(rel) != InvalidSubTransactionId &&
						  rel->rd_createSubid == InvalidSubTransactionId;

	if (cover.needs_commit && committing)
		draw.log_ahead = Min(draw.log_ahead, BASE_WINDOW);
	if (RelationNeedsWAL(rel))
		cover.lsn = cover_page(rel, &draw);
	relation_close(rel, NoLock);
	return cover;
}

/*
 * If this transaction made the sequence's file, end a wide window on it.  ALTER
 * SEQUENCE may have copied one, whatever this session's settings.
 */
void
sequence_page_narrow_if_new(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);

	if (RelationIsPermanent(rel) && file_is_new(rel))
	{
		LockedSequence seq;

		open_page(&seq, rel);
		relock_exclusively(&seq);
		if (seq.data->log_cnt > BASE_WINDOW && RelationNeedsWAL(rel))
			write_record(&seq, (Window){GetCurrentTimestamp(), 0});
		else if (seq.data->log_cnt > BASE_WINDOW)
		{
			/* At wal_level = minimal, the commit syncs or logs the page as it is. */
			seq.data->log_cnt = 0;
			MarkBufferDirty(seq.buffer);
		}
		UnlockReleaseBuffer(seq.buffer);
	}
	relation_close(rel, NoLock);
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

	shmem_register(&area);
}
