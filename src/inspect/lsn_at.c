/*-------------------------------------------------------------------------
 *
 * lsn_at.c
 *	  remote_wal.lsn_at(): from a time to an LSN.
 *
 * Commit and abort records carry a time, and we call both "endings" here.  An ending is "early"
 * if its time is before the wanted one, and otherwise "late".  The result is the LSN at which
 * the last early ending ends.
 *
 * A restore command cannot list the archive, so we do not know which segment is the oldest.  We
 * therefore probe segments back from the present in growing steps, and then bisect.  The probes
 * only find a place to start.  The result comes from reading on from there, without a gap, to a
 * late ending or to the WAL's end.
 *
 * A backend reads the clock before it inserts its record, so the times are slightly out of
 * order.  After a late ending we therefore read to the end of the next segment, in case an
 * early one follows.
 *
 * This file takes no lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "inspect/reader.h"
#include "inspect/segment.h"

#define NO_LIMIT PG_UINT64_MAX

/* What the first ending from a segment's start on says about that segment */
typedef enum Probe
{
	PROBE_EARLY,  /* the ending is before the wanted time */
	PROBE_LATE,	  /* the ending is late, or none comes before a segment known to be late */
	PROBE_MISSING /* a segment on the way to it cannot be found */
} Probe;

typedef struct Search
{
	Reader *reader;
	TimestampTz wanted;

	/* The last ending seen that is before the wanted time.  Both are 0 if there is none. */
	XLogRecPtr early_start;
	XLogRecPtr early_end;

	/* The oldest time seen that is not before the wanted one, or DT_NOEND */
	TimestampTz oldest_late;
} Search;

SQL_FUNCTION(remote_wal_lsn_at);

/* If the record is an ending, set "time" and return true. */
static bool
get_ending_time(XLogReaderState *record, TimestampTz *time)
{
	if (XLogRecGetRmid(record) != RM_XACT_ID)
		return false;

	switch (XLogRecGetInfo(record) & XLOG_XACT_OPMASK)
	{
		case XLOG_XACT_COMMIT:
		case XLOG_XACT_COMMIT_PREPARED:
			*time = ((xl_xact_commit *) XLogRecGetData(record))->xact_time;
			return true;
		case XLOG_XACT_ABORT:
		case XLOG_XACT_ABORT_PREPARED:
			*time = ((xl_xact_abort *) XLogRecGetData(record))->xact_time;
			return true;
		default:
			return false;
	}
}

/* Remember an ending, and return true if it is before the wanted time. */
static bool
note_ending(Search *search, const XLogReaderState *record, TimestampTz time)
{
	if (time >= search->wanted)
	{
		search->oldest_late = Min(search->oldest_late, time);
		return false;
	}
	search->early_start = record->ReadRecPtr;
	search->early_end = record->EndRecPtr;
	return true;
}

/* Judge a segment by the first ending that begins in it, or in a later one before "late". */
static Probe
probe(Search *search, XLogSegNo segno, XLogSegNo late)
{
	XLogReaderState *record;
	TimestampTz time;

	reader_seek(search->reader, segno * wal_segment_size);
	while ((record = reader_next(search->reader)) != NULL)
	{
		if (get_ending_time(record, &time))
			return note_ending(search, record, time) ? PROBE_EARLY : PROBE_LATE;
		if (record->EndRecPtr >= late * wal_segment_size)
			break;
	}
	return reader_is_at_gap(search->reader) ? PROBE_MISSING : PROBE_LATE;
}

/* Return the segment in which the last early ending begins, or 0. */
static XLogSegNo
early_segment(const Search *search)
{
	return search->early_start / wal_segment_size;
}

/*
 * Probe back from the present in steps that double, until a segment is early.  Return the
 * oldest segment that was late.  We go on past a missing segment, since older ones may still
 * exist.
 */
static XLogSegNo
search_back(Search *search)
{
	XLogSegNo late = (reader_end_lsn(search->reader) - 1) / wal_segment_size + 1;
	XLogSegNo segno = late;

	for (XLogSegNo step = 1; segno > 1 && early_segment(search) == 0; step *= 2)
	{
		segno -= Min(step, segno - 1);
		if (probe(search, segno, late) == PROBE_LATE)
			late = segno;
	}
	return late;
}

/*
 * Bisect the segments between the early one and "late", and return the new "late".  A
 * missing segment is taken to be early or late, as "missing_as" says.
 */
static XLogSegNo
bisect(Search *search, XLogSegNo late, Probe missing_as)
{
	XLogSegNo early = early_segment(search);

	while (early + 1 < late)
	{
		XLogSegNo middle = early + (late - early) / 2;
		Probe found = probe(search, middle, late);

		if ((found == PROBE_MISSING ? missing_as : found) == PROBE_LATE)
			late = middle;
		else
			early = Max(middle, early_segment(search));
	}
	return late;
}

/*
 * Read from "start" until a late ending is followed by no early one, in its segment or the
 * next.  A gap is an error if it directly follows an early ending, as it could hide a later one.
 */
static void
read_on(Search *search, XLogRecPtr start)
{
	XLogRecPtr limit = NO_LIMIT;
	XLogReaderState *record;
	TimestampTz time;

	reader_seek(search->reader, start);
	while ((record = reader_next(search->reader)) != NULL)
	{
		if (get_ending_time(record, &time))
		{
			if (note_ending(search, record, time))
				limit = NO_LIMIT;
			else if (limit == NO_LIMIT)
				limit = (record->ReadRecPtr / wal_segment_size + 2) * wal_segment_size;
		}
		if (record->EndRecPtr >= limit)
			return;
	}
	if (limit == NO_LIMIT && reader_is_at_gap(search->reader))
		reader_report_gap(search->reader);
}

/* Raise the error for a time before all that can be read. */
static void
report_too_early(const Search *search)
{
	char *wanted = pstrdup(timestamptz_to_str(search->wanted));

	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("could not find a commit or abort record before %s", wanted),
			 TIMESTAMP_IS_NOEND(search->oldest_late) ?
				 errdetail("The WAL that can be read has no such record.") :
				 errdetail("The oldest time that can be read is %s.",
						   timestamptz_to_str(search->oldest_late)),
			 errhint("Give a later time, or let \"remote_wal.archive_directory\" or \"remote_wal.restore_command\" supply older WAL.")));
}

/* Warn that the archive may go on after the last ending that recovery has replayed. */
static void
warn_not_replayed(const Search *search)
{
	ereport(WARNING,
			(errmsg("time %s is after the last commit or abort that this server has replayed",
					timestamptz_to_str(search->wanted)),
			 errdetail("Later WAL is not read, even if the archive has it."),
			 errhint("Let recovery go on past that time.")));
}

/* SQL function: return the end of the last commit or abort record before a time. */
Datum
remote_wal_lsn_at(PG_FUNCTION_ARGS)
{
	bool in_recovery = RecoveryInProgress();
	Search search = {.reader = reader_begin_search(),
					 .wanted = PG_GETARG_TIMESTAMPTZ(0),
					 .oldest_late = DT_NOEND};
	XLogSegNo late = bisect(&search, search_back(&search), PROBE_EARLY);

	/*
	 * The first bisection took a missing segment for early, since old segments are the ones
	 * that are usually removed.  If segments remain between the last early one and "late", some
	 * of them may be missing, and the answer may lie before them.  Bisect again and take a
	 * missing segment for late, or read_on() would have to read everything up to the gap.
	 */
	if (early_segment(&search) != 0 && early_segment(&search) + 1 < late)
		late = bisect(&search, late, PROBE_LATE);

	read_on(&search, early_segment(&search) != 0 ? search.early_start : late * wal_segment_size);
	reader_end(search.reader);

	if (XLogRecPtrIsInvalid(search.early_end))
		report_too_early(&search);
	if (in_recovery && segment_has_archive() && TIMESTAMP_IS_NOEND(search.oldest_late))
		warn_not_replayed(&search);
	PG_RETURN_LSN(search.early_end);
}
