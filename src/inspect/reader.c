/*-------------------------------------------------------------------------
 *
 * reader.c
 *	  From a range of LSNs to the records that lie wholly inside it.
 *
 * The end of the range and the timeline are fixed before the first read, and
 * no page past that end is ever asked for.  So a scan never waits for WAL, and a
 * promotion while it runs changes nothing that it reads.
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
#include "storage/fd.h"
#include "utils/pg_lsn.h"

#include "inspect/reader.h"
#include "inspect/segment.h"
#include "sidecar/batch.h"

/* Divides every segment size. */
#define CHUNK_SIZE ((Size) 128 * 1024)

typedef struct Scan
{
	XLogRecPtr end;
	XLogRecPtr readable; /* how much of the end's page holds WAL */
	TimeLineID tli;		 /* of the end */
	List *history;
	bool reached_end;
	char path[MAXPGPATH]; /* of the last file opened */

	/* The WAL from chunk_start to chunk_end */
	char *chunk;
	XLogRecPtr chunk_start;
	XLogRecPtr chunk_end;
} Scan;

/* Where the last inserted record ends */
static XLogRecPtr
inserted_upto(void)
{
	XLogRecPtr next = GetXLogInsertRecPtr();

	/* The next may start behind a page header, which cannot be flushed yet. */
	if (XLogSegmentOffset(next, wal_segment_size) == SizeOfXLogLongPHD)
		return next - SizeOfXLogLongPHD;
	if (next % XLOG_BLCKSZ == SizeOfXLogShortPHD)
		return next - SizeOfXLogShortPHD;
	return next;
}

/* Cut the scan's end back to the WAL there is, and get that into the files. */
static void
fix_end(Scan *scan)
{
	XLogRecPtr available;
	XLogRecPtr switch_point;

	if (RecoveryInProgress())
		available = GetXLogReplayRecPtr(&scan->tli);
	else
	{
		/* Our caller may be a function that has just written. */
		batch_flush();
		available = GetFlushRecPtr(&scan->tli);
		if (scan->end > available)
		{
			available = inserted_upto();
			XLogFlush(available);
		}
	}
	scan->end = Min(scan->end, available);
	scan->history = readTimeLineHistory(scan->tli);

	/* The WAL reader looks at the header of a page's first record without asking for it. */
	scan->readable = Min(TYPEALIGN64(XLOG_BLCKSZ, scan->end), available);
	switch_point = tliSwitchPoint(tliOfPointInHistory(Max(scan->end, 1) - 1, scan->history), scan->history, NULL);
	if (!XLogRecPtrIsInvalid(switch_point))
		scan->readable = Min(scan->readable, switch_point);
}

static void
open_segment(XLogReaderState *state, XLogSegNo segno, TimeLineID *tli)
{
	Scan *scan = state->private_data;
	XLogRecPtr end = Min(scan->end, (segno + 1) * wal_segment_size);

	/* A timeline's first segment starts with a copy of its parent's last. */
	state->seg.ws_file = segment_open(segno, tliOfPointInHistory(end - 1, scan->history), scan->history, scan->path);
}

static void
close_segment(XLogReaderState *state)
{
	CloseTransientFile(state->seg.ws_file);
	state->seg.ws_file = -1;
}

static void
read_chunk(XLogReaderState *state, Scan *scan, XLogRecPtr start)
{
	XLogRecPtr end = Min(scan->readable, start - start % CHUNK_SIZE + CHUNK_SIZE);
	XLogSegNo segno = start / wal_segment_size;
	WALReadError error;

	Assert(start < scan->end && scan->end <= scan->readable);
	for (;;)
	{
		if (!WALRead(state, scan->chunk, start, end - start, scan->tli, &error))
			WALReadRaiseError(&error);
		if (!segment_was_recycled(segno, state->seg.ws_file, scan->path))
			break;

		/* The archive may have it by now. */
		close_segment(state);
		CHECK_FOR_INTERRUPTS();
	}

	scan->chunk_start = start;
	scan->chunk_end = end;
}

static int
read_page(XLogReaderState *state, XLogRecPtr page, int needed, XLogRecPtr record, char *buffer)
{
	Scan *scan = state->private_data;
	Size header = XLogSegmentOffset(page, wal_segment_size) == 0 ? SizeOfXLogLongPHD : SizeOfXLogShortPHD;
	int length;

	/* A page of which we may read only the header holds nothing for us. */
	if (page + header >= scan->end || page + needed > scan->readable)
	{
		scan->reached_end = true;
		return -1;
	}

	if (page < scan->chunk_start || page >= scan->chunk_end)
		read_chunk(state, scan, page);

	length = (int) Min(XLOG_BLCKSZ, scan->chunk_end - page);
	memcpy(buffer, scan->chunk + (page - scan->chunk_start), length);
	return length;
}

static void
report_unreadable(const Scan *scan, XLogRecPtr lsn, const char *why)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("could not read WAL at %X/%X in file \"%s\"", LSN_FORMAT_ARGS(lsn), scan->path),
			 why && why[0] ? errdetail_internal("%s", why) : 0));
}

/* Position the reader at or before the first record from "start" on, if any. */
static bool
find_record(XLogReaderState *state, XLogRecPtr start)
{
	const Scan *scan = state->private_data;
	XLogRecPtr found = XLogFindNextRecord(state, start);

	/* After a WAL switch, the rest of the segment has no page headers to go by. */
	if (XLogRecPtrIsInvalid(found) && !scan->reached_end)
		found = XLogFindNextRecord(state, start - XLogSegmentOffset(start, wal_segment_size));

	if (XLogRecPtrIsInvalid(found) && !scan->reached_end)
		report_unreadable(scan, start, state->errormsg_buf);
	return !XLogRecPtrIsInvalid(found);
}

static void
visit_records(Scan *scan, XLogRecPtr start, RecordVisitor visit, void *arg)
{
	XLogReaderState *state;
	char *why;

	state = XLogReaderAllocate(wal_segment_size, NULL,
							   XL_ROUTINE(.page_read = read_page,
										  .segment_open = open_segment,
										  .segment_close = close_segment),
							   scan);
	if (state == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OUT_OF_MEMORY),
				 errmsg("out of memory"),
				 errdetail("Failed while allocating a WAL reading processor.")));

	if (find_record(state, start))
	{
		while (XLogReadRecord(state, &why) != NULL && state->EndRecPtr <= scan->end)
		{
			CHECK_FOR_INTERRUPTS();
			if (state->ReadRecPtr >= start)
				visit(state, arg);
		}
		if (state->EndRecPtr <= scan->end && !scan->reached_end)
			report_unreadable(scan, state->EndRecPtr, why);
	}
	XLogReaderFree(state);
}

/* Visit each record in the range that the call's first two arguments give. */
void
reader_scan(FunctionCallInfo fcinfo, RecordVisitor visit, void *arg)
{
	Scan scan = {.end = PG_ARGISNULL(1) ? PG_UINT64_MAX : PG_GETARG_LSN(1)};
	XLogRecPtr start;
	TimeLineID redo_tli;

	if (PG_ARGISNULL(0))
		GetOldestRestartPoint(&start, &redo_tli);
	else
		start = PG_GETARG_LSN(0);

	if (start > scan.end)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("start LSN %X/%X is after end LSN %X/%X",
						LSN_FORMAT_ARGS(start), LSN_FORMAT_ARGS(scan.end)),
				 PG_ARGISNULL(0) ? errdetail("The start defaults to the last checkpoint's redo point.") : 0,
				 errhint("Give a start LSN that is not after the end LSN.")));

	fix_end(&scan);
	if (start >= scan.end)
		return;

	/* There never is a segment 0, and the WAL reader must not be asked for it. */
	if (start < (XLogRecPtr) wal_segment_size)
		segment_report_removed(0, 1);

	scan.chunk = palloc(CHUNK_SIZE);
	visit_records(&scan, start, visit, arg);
	pfree(scan.chunk);
}
