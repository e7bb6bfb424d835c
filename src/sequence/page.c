/*-------------------------------------------------------------------------
 *
 * page.c
 *	  Finding or writing a WAL record that covers a sequence's values.
 *
 * Given a sequence that the transaction drew from, this file returns an LSN that "covers" the
 * values handed out so far: replay up to that LSN leaves the sequence beyond them.
 *
 * The page's own LSN does not always cover them.  log_cnt tells the server how many values it
 * may hand out without logging, and can be there with no record behind it: cloning a database,
 * SET LOGGED and some forms of ALTER SEQUENCE copy the tuple, log_cnt and all.  A checkpoint
 * can also move the redo pointer past the page's last record after nextval() has compared the
 * two, and before nextval() dirties the page.  Recovery then sees neither the record nor the
 * draw.
 *
 * So we trust a page only if its LSN is that of a record we wrote, and is past the redo
 * pointer.  Otherwise we write a record.
 *
 * A record for a file that CREATE or ALTER SEQUENCE has just made is worth nothing without
 * that transaction's commit record, which comes later and may never reach a standby.  So other
 * transactions do not trust such a record.  They write their own, which follows that commit
 * record in the WAL.
 *
 * Each of our records logs a window of values ahead (window.c), and is renewed before the
 * window runs out.  While the record before the last still covers the page's position, a draw
 * waits for that older record, which is usually durable already.
 *
 * To recognise our records, we keep a slot for each shared buffer, protected by that buffer's
 * content lock.  We are not told when a buffer is evicted, so a slot is never cleared.  It
 * names its file instead, and so does not match another sequence, or a copy of the page, that
 * comes to use the same buffer.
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

/* The last record that we wrote for the page in a shared buffer */
typedef struct BufferSlot
{
	XLogRecPtr lsn;
	RelFileLocator locator;
	bool before_commit; /* written by the transaction that made the file */
	Window window;

	/*
	 * previous_lsn is the end of the record before this one, or invalid if that record was not
	 * ours.  previous_lead is how many values further that record reached than this one does.
	 * It is usually negative, since a new record normally reaches further.
	 */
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

/* In shared memory, indexed by buffer id */
static BufferSlot *slots;

/* Take the content lock of the pinned page, and read its tuple and LSN into *seq. */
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

/*
 * Pin and share-lock a sequence's page, and fill in *seq.  The caller holds a lock on the
 * sequence, and releases the buffer.  The sequence must not be temporary, because local
 * buffers have no slots.
 */
static void
open_page(LockedSequence *seq, Relation rel)
{
	static Buffer recent;
	HeapTuple params = SearchSysCache1(SEQRELID, ObjectIdGetDatum(RelationGetRelid(rel)));

	if (!HeapTupleIsValid(params))
		elog(ERROR, "cache lookup failed for sequence %u", RelationGetRelid(rel));
	memcpy(&seq->params, GETSTRUCT(params),
		   offsetof(FormData_pg_sequence, seqcycle) + sizeof(bool));
	ReleaseSysCache(params);

	seq->rel = rel;

	/*
	 * Most sessions draw from one sequence over and over.  Trying the last buffer first spares
	 * them the lookup in the buffer mapping table.
	 */
	if (!BufferIsValid(recent) ||
		!ReadRecentBuffer(*RelationGetLocator(rel), MAIN_FORKNUM, 0, recent))
		recent = ReadBuffer(rel, 0);
	seq->buffer = recent;
	Assert(!BufferIsLocal(seq->buffer));
	seq->slot = &slots[seq->buffer - 1];
	lock_page(seq, BUFFER_LOCK_SHARE);
}

/* Return the value that lies so many steps ahead.  The caller knows it to be in range. */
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

/*
 * Is the slot about this sequence's file?  A slot that was filled before the file's
 * transaction committed applies only within that transaction.
 */
static bool
slot_applies(const LockedSequence *seq)
{
	return RelFileLocatorEquals(seq->slot->locator, *RelationGetLocator(seq->rel)) &&
		   seq->slot->before_commit == file_is_new(seq->rel);
}

/* Is the page's LSN that of the record in its slot? */
static bool
last_record_is_ours(const LockedSequence *seq)
{
	return slot_applies(seq) && seq->lsn == seq->slot->lsn;
}

/*
 * Must we write a record?  We must if the page's last record is not ours, or if recovery could
 * start after it.  We also renew a window that is due, except for a doubtful draw: that may
 * have been only a read, which should not log further ahead.
 */
static bool
needs_record(const LockedSequence *seq, const Draw *draw)
{
	return !last_record_is_ours(seq) || seq->lsn <= GetRedoRecPtr() ||
		   (draw->evidence != DRAW_DOUBTFUL &&
			window_is_due(&seq->slot->window, &seq->params, seq->data->last_value,
						  seq->data->log_cnt, draw->log_ahead));
}

/*
 * Return how many values to log ahead, and put a wide window on the list in window_expiry.c.
 * Values that are logged ahead become a gap after a crash, so we add none unless we are sure
 * enough that there was a draw.  The caller has locked the page exclusively.
 */
static int32
choose_window(const LockedSequence *seq, const Draw *draw, TimestampTz now)
{
	const BufferSlot *slot = seq->slot;
	int32 size;

	/*
	 * setval(), RESTART and window_expiry.c log the exact position, with a log_cnt of 0.  If
	 * the page looks like that, log the exact position again, so as to add no gap.
	 */
	if (!seq->data->is_called || (!last_record_is_ours(seq) && seq->data->log_cnt == 0))
		return 0;

	/*
	 * With no record since the redo pointer, recovery would take the position from the page on
	 * disk, and skip no values.  We give that up only for a draw that we saw happen.
	 */
	if (seq->lsn <= GetRedoRecPtr() && draw->evidence != DRAW_SEEN)
		return 0;

	/* For a doubtful draw, log no further ahead than the page already says. */
	if (draw->evidence == DRAW_DOUBTFUL)
		return window_next(NULL, &seq->params, seq->data->last_value,
						   (int) Min(seq->data->log_cnt, draw->log_ahead), false, now);

	/*
	 * The last window counts as used up by draws, unless a checkpoint has begun since its
	 * record.  A checkpoint forces a new record however few values were drawn, so it must not
	 * make the window grow.
	 */
	size = window_next(slot_applies(seq) ? &slot->window : NULL, &seq->params,
					   seq->data->last_value, draw->log_ahead, slot->lsn > GetRedoRecPtr(), now);

	/*
	 * A wide window must be listed in window_expiry.c, so that our background worker ends it.
	 * If it cannot be listed, we fall back on the server's size.  A file that this transaction
	 * made is not listed: a rollback would remove it, so the worker must not write to it.  Our
	 * commit ends that file's window instead.
	 */
	if (size > BASE_WINDOW && !file_is_new(seq->rel) &&
		!expiry_enlist(RelationGetLocator(seq->rel), now))
		return BASE_WINDOW;
	return size;
}

/* Log a new window and remember the record in the slot.  The page is locked exclusively. */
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

/*
 * Trade the share lock for an exclusive one.  Others can change the page in between, so
 * the caller must check again whatever it has concluded.
 */
static void
relock_exclusively(LockedSequence *seq)
{
	LockBuffer(seq->buffer, BUFFER_LOCK_UNLOCK);
	lock_page(seq, BUFFER_LOCK_EXCLUSIVE);
}

/*
 * Is it enough to wait for the record before the last?  Recovery must not start after that
 * record, the record must reach the page's position, and it must not make a larger gap
 * than the draw allows.
 */
static bool
previous_record_covers(const LockedSequence *seq, const Draw *draw)
{
	int64 values_left = seq->data->log_cnt + seq->slot->previous_lead;

	Assert(last_record_is_ours(seq));
	return values_left >= 0 && values_left <= draw->log_ahead &&
		   seq->slot->previous_lsn > GetRedoRecPtr();
}

/* Copy what a subscriber needs to know of a logged sequence into *position. */
static void
read_position(const LockedSequence *seq, Position *position)
{
	position->is_published = !seq->params.seqcycle;
	position->schema = RelationGetNamespace(seq->rel);
	position->name = seq->rel->rd_rel->relname;
	position->file = LocatorNumber(*RelationGetLocator(seq->rel));
	position->params = seq->params;
	position->last_value = seq->data->last_value;
	position->is_called = seq->data->is_called;
}

/*
 * Return an LSN that covers the page's position, after writing a record if one is needed.  If
 * the record before the new one still covers the position, we return the older LSN, and ask
 * the worker to flush the new record before a draw needs it.  We wait for no flush here, and
 * hold no page lock on return.  If "position" is not NULL, it is filled in.
 */
static XLogRecPtr
cover_page(Relation rel, const Draw *draw, Position *position)
{
	/* The last record that this backend needed before it was flushed; see window_begin() */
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
	if (position)
		read_position(&seq, position);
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
 * lock on the sequence.  If "position" is given and the sequence is logged, it is filled in
 * from the same look at the page.
 */
Cover
sequence_page_cover(Draw draw, bool committing, Position *position)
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

	/*
	 * The commit has already ended any wide window on a new file, in
	 * sequence_page_narrow_if_new().  Nobody would end one that we logged now.
	 */
	if (cover.needs_commit && committing)
		draw.log_ahead = Min(draw.log_ahead, BASE_WINDOW);
	if (RelationNeedsWAL(rel))
		cover.lsn = cover_page(rel, &draw, position);
	relation_close(rel, NoLock);
	return cover;
}

/* Fill in *position if the sequence is logged.  The caller holds a lock on the sequence. */
void
sequence_page_position(Oid relid, Position *position)
{
	Relation rel = relation_open(relid, NoLock);

	if (RelationIsPermanent(rel))
	{
		LockedSequence seq;

		open_page(&seq, rel);
		read_position(&seq, position);
		UnlockReleaseBuffer(seq.buffer);
	}
	relation_close(rel, NoLock);
}

/*
 * If this transaction made the sequence's file, end a wide window on it, because such a file
 * is not on the list in window_expiry.c.  Even a session that logs no wide windows must do
 * this, since ALTER SEQUENCE may have copied the log_cnt of another session's window.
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
			/*
			 * At wal_level = minimal a new file gets no records.  The commit syncs or logs the
			 * page as it is, so changing the page is enough.
			 */
			seq.data->log_cnt = 0;
			MarkBufferDirty(seq.buffer);
		}
		UnlockReleaseBuffer(seq.buffer);
	}
	relation_close(rel, NoLock);
}

/*
 * Describe a sequence's page, without changing it or writing WAL.  The caller holds a lock
 * on the sequence, which must not be temporary.
 */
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

/* Return the size of the shared memory: one slot for each shared buffer. */
static Size
slots_size(void)
{
	return mul_size(NBuffers, sizeof(BufferSlot));
}

/* Attach to the slots.  They start out as zeros, which match no file. */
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
