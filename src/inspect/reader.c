/*-------------------------------------------------------------------------
 *
 * reader.c
 *	  From a range of LSNs to the records that lie wholly inside it.
 *
 * Every SQL function of ours that reads the WAL gets its records from a Reader.  A Reader
 * drives the server's WAL reader (xlogreader.c), and gives it pages from the files that
 * segment.c finds.
 *
 * The end of the range and the timeline are fixed before the first read, and no page past that
 * end is ever asked for.  So a scan never waits for WAL, and a promotion while it runs changes
 * nothing that it reads.
 *
 * Between calls a reader holds only memory, and the segments that the restore command fetched,
 * which are closed when that memory is freed.  Any other file is open just while one chunk is
 * read from it.  A cursor can therefore keep a reader across savepoints, or abandon it, and an
 * error needs no cleanup.  A reader that raised an error cannot go on.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "access/xlogutils.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"

#include "common/insert_lsn.h"
#include "compat.h"
#include "inspect/reader.h"
#include "inspect/segment.h"
#include "sidecar/batch.h"

/* How much WAL we read at once.  It divides every segment size, so a chunk is in one file. */
#define CHUNK_SIZE ((Size) 128 * 1024)

#define DEFAULT_START_DETAIL "The start defaults to the last checkpoint's redo point."

struct Reader
{
	MemoryContext context; /* holds the reader and all that it allocates */
	XLogReaderState *state;
	SegmentFinder *finder;
	bool has_records; /* may a record be left? */

	XLogRecPtr start;
	XLogRecPtr end;
	XLogRecPtr readable;  /* where reading must stop, in the page of "end" */
	XLogRecPtr available; /* where this server's WAL ended when we began */
	TimeLineID tli;		  /* the timeline of "available" */
	TimeLineID file_tli;  /* the timeline whose file holds "available" */
	List *history;		  /* the timelines that lead to "tli" */
	bool reached_end;	  /* has read_page() refused a page beyond the range? */
	bool stops_at_gap;	  /* does a missing segment end the range, with no error? */
	XLogSegNo gap;		  /* the missing segment that ended it, or 0 */
	int fd;				  /* the segment that a chunk is being read from */

	/* The WAL from chunk_start to chunk_end */
	char *chunk;
	XLogRecPtr chunk_start;
	XLogRecPtr chunk_end;
};

/*
 * Return the timeline of the file from which a standby replayed the WAL just before "replayed",
 * an LSN on timeline "tli".
 *
 * In the segment where a new timeline begins, recovery prefers the new timeline's file even for
 * the records before the switch.  The old timeline's file then stays as far as it was received.
 * It is the other way round if the WAL receiver brought those records, for it finishes the old
 * file and then fills the new one from its start.
 */
static TimeLineID
timeline_of_replayed_file(XLogRecPtr replayed, TimeLineID tli)
{
	XLogSegNo segno = (replayed - 1) / wal_segment_size;
	TimeLineID file_tli = tli;
	TimeLineID received_tli;
	XLogRecPtr received;

	for (TimeLineID later = findNewestTimeLine(tli); later > tli && file_tli == tli; later--)
	{
		List *history; /* the timelines that lead to "later" */

		if (!segment_is_in_pg_wal(segno, later))
			continue;
		history = readTimeLineHistory(later);
		if (tliOfPointInHistory(replayed - 1, history) == tli)
			file_tli = later;
	}

	/*
	 * Ask the WAL receiver last.  It sets its timeline before it creates that timeline's file,
	 * so the answer accounts for any file of the receiver's that we saw above.
	 */
	received = GetWalRcvFlushRecPtr(NULL, &received_tli);
	if (received_tli == tli)
		return received >= replayed ? tli : file_tli;
	if (received_tli == file_tli && received < replayed)
		return tli;
	return file_tli;
}

/*
 * Cut the range's end back to the WAL that exists, and note the timelines that lead there.
 * A standby goes by what it has replayed.  A primary flushes its WAL if the range needs
 * it, because we read only from files.
 */
static void
fix_end(Reader *reader)
{
	XLogRecPtr available;
	XLogRecPtr switch_point;

	if (RecoveryInProgress())
	{
		available = GetXLogReplayRecPtr(&reader->tli);
		reader->file_tli = timeline_of_replayed_file(available, reader->tli);
	}
	else
	{
		/*
		 * Our caller may be a function that has just changed rows.  Write their sidecars now,
		 * so that the range includes them.
		 */
		batch_flush();
		available = GetFlushRecPtr(&reader->tli);
		if (reader->end > available)
		{
			available = inserted_upto();
			XLogFlush(available);
		}
		reader->file_tli = reader->tli;
	}
	reader->available = available;
	reader->end = Min(reader->end, available);
	reader->history = readTimeLineHistory(reader->tli);

	/*
	 * The server's WAL reader looks at the header of a page's first record without asking
	 * for it.  So we provide the whole of the last page, as far as it holds WAL of this
	 * timeline.
	 */
	reader->readable = Min(TYPEALIGN64(XLOG_BLCKSZ, reader->end), available);
	switch_point = tliSwitchPoint(tliOfPointInHistory(Max(reader->end, 1) - 1, reader->history),
								  reader->history, NULL);
	if (!XLogRecPtrIsInvalid(switch_point))
		reader->readable = Min(reader->readable, switch_point);
}

/*
 * Say which timelines' files of a segment have the WAL that the reader wants.
 *
 * A timeline's first segment starts with a copy of its parent's last, so a range that
 * ends before a switch is in the files of both.  The newest is the one that this server
 * wrote or replayed, and an older one may never have been completed.
 */
static SegmentRequest
request_for(const Reader *reader, XLogSegNo segno)
{
	XLogRecPtr segment_end = (segno + 1) * wal_segment_size;
	SegmentRequest request = {
		.segno = segno,
		.oldest_tli = tliOfPointInHistory(Min(reader->end, segment_end) - 1, reader->history),
		.best_tli = segment_end > reader->available ?
						reader->file_tli :
						tliOfPointInHistory(segment_end - 1, reader->history),
		.history = reader->history,
	};

	return request;
}

/* Raise the error for the missing segment at which the reader has stopped. */
void
reader_report_gap(const Reader *reader)
{
	SegmentRequest request = request_for(reader, reader->gap);

	segment_report_missing(reader->finder, &request);
}

/* The WAL reader's callback to open a segment, which read_chunk() has done already. */
static void
open_segment(XLogReaderState *state, XLogSegNo segno, TimeLineID *tli)
{
	state->seg.ws_file = ((Reader *) state->private_data)->fd;
}

/*
 * Read the WAL from "start" to the end of its chunk, and leave the server's WAL reader with no
 * file to close, since segment.c owns the descriptor.  Return false if the segment is missing.
 */
static bool
read_chunk(XLogReaderState *state, Reader *reader, XLogRecPtr start)
{
	XLogRecPtr end = Min(reader->readable, start - start % CHUNK_SIZE + CHUNK_SIZE);
	SegmentRequest request = request_for(reader, start / wal_segment_size);
	WALReadError error;

	Assert(start < reader->end && reader->end <= reader->readable);
	reader->chunk_end = InvalidXLogRecPtr;

	/* If the file was recycled under us, the archive may have the segment by now. */
	do
	{
		CHECK_FOR_INTERRUPTS();
		reader->fd = segment_open(reader->finder, &request);
		if (reader->fd < 0)
			return false;
		if (!WALRead(state, reader->chunk, start, end - start, reader->tli, &error))
			WALReadRaiseError(&error);
		state->seg.ws_file = -1;
	} while (!segment_close(reader->finder, reader->fd));

	reader->chunk_start = start;
	reader->chunk_end = end;
	return true;
}

/* Return the size of the header of the page that begins at an LSN. */
static Size
page_header_size(XLogRecPtr page)
{
	return XLogSegmentOffset(page, wal_segment_size) == 0 ? SizeOfXLogLongPHD : SizeOfXLogShortPHD;
}

/*
 * The WAL reader's callback to read a page.  Return the number of valid bytes, or -1 if
 * the page is beyond the range.  In that case reached_end is set, which tells the end of
 * the range from damaged WAL.
 */
static int
read_page(XLogReaderState *state, XLogRecPtr page, int needed, XLogRecPtr record, char *buffer)
{
	Reader *reader = state->private_data;
	int length;

	/*
	 * Stop at a page if the range holds no more than its header, or if too little is
	 * readable.
	 */
	if (page + page_header_size(page) >= reader->end || page + needed > reader->readable)
	{
		reader->reached_end = true;
		return -1;
	}

	if ((page < reader->chunk_start || page >= reader->chunk_end) &&
		!read_chunk(state, reader, page))
	{
		reader->gap = page / wal_segment_size;
		if (!reader->stops_at_gap)
			reader_report_gap(reader);
		reader->reached_end = true;
		return -1;
	}

	length = (int) Min(XLOG_BLCKSZ, reader->chunk_end - page);
	memcpy(buffer, reader->chunk + (page - reader->chunk_start), length);
	return length;
}

/* Raise the error for damaged WAL.  "why" is the WAL reader's message, and may be NULL. */
static void
report_unreadable(const Reader *reader, XLogRecPtr lsn, const char *why)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("could not read WAL at %X/%X in file \"%s\"", LSN_FORMAT_ARGS(lsn),
						   segment_path(reader->finder)),
					why && why[0] ? errdetail_internal("%s", why) : 0));
}

/*
 * Move the WAL reader to the first record from "start" on, or to an earlier record, which
 * reader_next() skips.  Return false if the range has no record.
 */
static bool
find_record(XLogReaderState *state, XLogRecPtr start)
{
	const Reader *reader = state->private_data;
	char *why;
	XLogRecPtr found = FindNextRecord(state, start, &why);

	/*
	 * If "start" is after a WAL switch, the rest of its segment has no page headers by which to
	 * find a record.  Try again from the start of the segment.
	 */
	if (XLogRecPtrIsInvalid(found) && !reader->reached_end)
		found = FindNextRecord(state, start - XLogSegmentOffset(start, wal_segment_size), &why);

	if (XLogRecPtrIsInvalid(found) && !reader->reached_end)
		report_unreadable(reader, start, why);
	return !XLogRecPtrIsInvalid(found);
}

/* Make a reader whose range ends at "end" or now, and which has read nothing yet. */
static Reader *
create_reader(XLogRecPtr end)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "remote_wal reader", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Reader *reader = palloc0(sizeof(Reader));

	reader->context = context;
	reader->end = end;
	fix_end(reader);

	reader->finder = segment_finder_create();
	reader->chunk = palloc(CHUNK_SIZE);
	reader->state =
		XLogReaderAllocate(wal_segment_size, NULL,
						   XL_ROUTINE(.page_read = read_page, .segment_open = open_segment),
						   reader);
	if (reader->state == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
						errdetail("Failed while allocating a WAL reading processor.")));

	MemoryContextSwitchTo(caller);
	return reader;
}

/* Give the range another start, from which reader_next() goes on. */
void
reader_seek(Reader *reader, XLogRecPtr start)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->context);

	/* There never is a segment 0, and the WAL reader must not be asked for it. */
	if (start < reader->end && start < (XLogRecPtr) wal_segment_size)
		segment_report_removed(0, 1);

	reader->start = start;
	reader->reached_end = false;
	reader->gap = 0;
	reader->has_records = start < reader->end && find_record(reader->state, start);
	MemoryContextSwitchTo(caller);
}

/*
 * Begin to read the records between two LSNs.  An end in the future means now.  The
 * reader lasts until reader_end(), or as long as the current memory context.
 */
Reader *
reader_begin(XLogRecPtr start, XLogRecPtr end)
{
	Reader *reader = create_reader(end);

	reader_seek(reader, start);
	return reader;
}

/*
 * Begin to look around in the WAL up to now, with reader_seek().  A missing segment is not
 * an error for this reader.  It ends the records, and reader_is_at_gap() then says so.
 */
Reader *
reader_begin_search(void)
{
	Reader *reader = create_reader(PG_UINT64_MAX);

	reader->stops_at_gap = true;
	return reader;
}

/* Did the records end at a missing segment? */
bool
reader_is_at_gap(const Reader *reader)
{
	return reader->gap != 0;
}

/* Return the end of the range, after it was cut back to the WAL that exists. */
XLogRecPtr
reader_end_lsn(const Reader *reader)
{
	return reader->end;
}

/*
 * Warn if the user gave an LSN beyond this server's WAL.  Someone who has set an archive
 * may expect all of it to be read, and would take no rows to mean that nothing happened.
 */
static void
warn_if_beyond(const Reader *reader, XLogRecPtr lsn)
{
	XLogRecPtr next_record = reader->available;

	/*
	 * At a page boundary, pg_current_wal_insert_lsn() points past the next page's header.  A
	 * user who passes that LSN should get no warning, so allow for the header.
	 */
	if (next_record % XLOG_BLCKSZ == 0)
		next_record += page_header_size(next_record);

	if (lsn > next_record && segment_has_archive())
		ereport(WARNING,
				(errmsg("LSN %X/%X is past the end of this server's WAL", LSN_FORMAT_ARGS(lsn)),
				 errdetail("The server has replayed or written WAL up to %X/%X. Later WAL is not read, even if the archive has it.",
						   LSN_FORMAT_ARGS(reader->available))));
}

/*
 * Begin to read the range that a SQL function's first two arguments give.  A null start
 * means the last checkpoint's redo point, and a null end means now.
 */
Reader *
reader_begin_call(FunctionCallInfo fcinfo)
{
	XLogRecPtr end = PG_ARGISNULL(1) ? PG_UINT64_MAX : PG_GETARG_LSN(1);
	XLogRecPtr start;
	TimeLineID redo_tli;
	Reader *reader;

	if (PG_ARGISNULL(0))
		GetOldestRestartPoint(&start, &redo_tli);
	else
		start = PG_GETARG_LSN(0);

	if (start > end)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("start LSN %X/%X is after end LSN %X/%X", LSN_FORMAT_ARGS(start),
							   LSN_FORMAT_ARGS(end)),
						PG_ARGISNULL(0) ? errdetail(DEFAULT_START_DETAIL) : 0,
						errhint("Give a start LSN that is not after the end LSN.")));

	reader = reader_begin(start, end);
	if (!PG_ARGISNULL(1))
		warn_if_beyond(reader, end);
	else if (!PG_ARGISNULL(0))
		warn_if_beyond(reader, start);
	return reader;
}

/* Return the next record, which is valid until the next call, or NULL after the last. */
XLogReaderState *
reader_next(Reader *reader)
{
	/*
	 * The server's WAL reader allocates buffers when it first needs them, and they must last as
	 * long as our reader does.
	 */
	MemoryContext caller = MemoryContextSwitchTo(reader->context);

	while (reader->has_records)
	{
		XLogReaderState *state = reader->state;
		char *why;

		CHECK_FOR_INTERRUPTS();
		if (XLogReadRecord(state, &why) == NULL || state->EndRecPtr > reader->end)
		{
			if (state->EndRecPtr <= reader->end && !reader->reached_end)
				report_unreadable(reader, state->EndRecPtr, why);
			reader->has_records = false;
		}
		else if (state->ReadRecPtr >= reader->start)
			break;
	}

	MemoryContextSwitchTo(caller);
	return reader->has_records ? reader->state : NULL;
}

/* Free a reader, whether or not it has reached its end. */
void
reader_end(Reader *reader)
{
	MemoryContextDelete(reader->context);
}
