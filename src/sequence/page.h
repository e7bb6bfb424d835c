/*-------------------------------------------------------------------------
 *
 * page.h
 *	  Finding or writing a WAL record that covers a sequence's values.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_PAGE_H
#define REMOTE_WAL_SEQUENCE_PAGE_H

#include "access/xlogdefs.h"
#include "utils/relcache.h"

#include "sequence/detect.h"
#include "sequence/position.h"

/* What must be durable before the values drawn from a sequence are safe */
typedef struct Cover
{
	/*
	 * Replay up to here, or further, leaves the sequence beyond every value handed
	 * out so far.  Invalid if the sequence is not WAL-logged.
	 */
	XLogRecPtr lsn;
	bool needs_commit;	/* lsn covers the values only if our commit is replayed too */
	bool replaced_file; /* earlier draws may have come from a file that the commit removes */
} Cover;

/* A sequence's page, as the view remote_wal.sequences shows it */
typedef struct SequenceState
{
	int64 last_value;
	int64 logged_value; /* what the page's last record is meant to hold */
	bool is_called;
	XLogRecPtr lsn;
	int32 window; /* that record's window size, or -1 if the record is not ours */
} SequenceState;

extern void sequence_page_init(void);
extern Cover sequence_page_cover(Draw draw, bool committing, Position *position);
extern void sequence_page_position(Oid relid, Position *position);
extern void sequence_page_narrow_if_new(Oid relid);
extern SequenceState sequence_page_state(Relation rel);

#endif
