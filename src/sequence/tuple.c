/*-------------------------------------------------------------------------
 *
 * tuple.c
 *	  The one tuple of a sequence's page, and its WAL record.
 *
 * This file reads a sequence's tuple and writes WAL records for it, since the server exports
 * no function for either.  The record is an ordinary XLOG_SEQ_LOG, which replays without this
 * library.  It never puts the sequence before a value that has been handed out.
 *
 * These functions go by file and need no relation, so that they also serve for another
 * database's sequences and for dropped ones.  The caller holds the buffer's content lock to
 * read the tuple, and holds it exclusively to log it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"

#include "common/stats.h"
#include "sequence/tuple.h"

#include SEQUENCE_XLOG_HEADER

/*
 * The number that marks a sequence's page, and is all of the page's special space.  We repeat
 * it here because, before PostgreSQL 19, the server defines it privately in sequence.c.
 */
#define SEQUENCE_MAGIC 0x1717

StaticAssertDecl(sizeof(xl_seq_rec) == sizeof(RelFileLocator),
				 "a sequence record must start with just the file locator");

/*
 * Pin the page of a file, or return InvalidBuffer if the file is missing or cannot be that
 * of a logged sequence.  The caller must keep the file from being removed meanwhile.
 */
Buffer
sequence_file_pin(const RelFileLocator *locator)
{
	SMgrRelation file = smgropen(*locator, INVALID_PROC_NUMBER);
	Buffer buffer = InvalidBuffer;

	/* A sequence has exactly one block, and only an unlogged relation has an init fork. */
	if (smgrexists(file, MAIN_FORKNUM) && smgrnblocks(file, MAIN_FORKNUM) == 1 &&
		!smgrexists(file, INIT_FORKNUM))
		buffer = ReadBufferWithoutRelcache(*locator, MAIN_FORKNUM, 0, RBM_NORMAL, NULL, true);
	smgrrelease(file);
	return buffer;
}

/* Return the data of the page's tuple, or NULL if the page is not a sequence's. */
Form_pg_sequence_data
sequence_tuple(Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	ItemId item = PageGetItemId(page, FirstOffsetNumber);
	HeapTupleHeader tuple;

	if (PageGetMaxOffsetNumber(page) != FirstOffsetNumber || !ItemIdIsNormal(item) ||
		PageGetSpecialSize(page) != MAXALIGN(sizeof(uint32)) ||
		*(uint32 *) PageGetSpecialPointer(page) != SEQUENCE_MAGIC)
		return NULL;

	tuple = (HeapTupleHeader) PageGetItem(page, item);
	return (Form_pg_sequence_data) ((char *) tuple + tuple->t_hoff);
}

/*
 * Log that the sequence is at logged_value, which lies log_cnt values ahead, and return
 * the end of the record.  The value may be short of what an earlier record said, but not
 * of what has been handed out.  The caller has locked the page exclusively and knows it to
 * be a sequence's.
 */
XLogRecPtr
sequence_tuple_log(Buffer buffer, const RelFileLocator *locator, int64 logged_value, int32 log_cnt)
{
	Page page = BufferGetPage(buffer);
	ItemId item = PageGetItemId(page, FirstOffsetNumber);
	Form_pg_sequence_data data = sequence_tuple(buffer);
	int64 last_value = data->last_value;
	XLogRecPtr lsn;

	Assert(log_cnt >= 0);
	Assert(!RecoveryInProgress());
	Assert((log_cnt == 0) == (logged_value == last_value));

	START_CRIT_SECTION();
	MarkBufferDirty(buffer);

	/*
	 * Put the logged state on the page itself for a moment, because
	 * wal_consistency_checking copies the page into the record and compares it after
	 * replay.
	 */
	data->last_value = logged_value;
	data->log_cnt = 0;

	XLogBeginInsert();
	XLogRegisterBuffer(0, buffer, REGBUF_WILL_INIT);
	XLogRegisterData((char *) unconstify(RelFileLocator *, locator), sizeof(xl_seq_rec));
	XLogRegisterData((char *) PageGetItem(page, item), ItemIdGetLength(item));
	lsn = XLogInsert(RM_SEQ_ID, XLOG_SEQ_LOG);
	PageSetLSN(page, lsn);

	data->last_value = last_value;
	data->log_cnt = log_cnt;
	END_CRIT_SECTION();

	stats_add(STATS_SEQUENCE_RECORDS, 1);
	return lsn;
}
