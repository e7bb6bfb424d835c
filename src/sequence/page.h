/*-------------------------------------------------------------------------
 *
 * page.h
 *	  The access path to a sequence's page.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_PAGE_H
#define REMOTE_WAL_SEQUENCE_PAGE_H

#include "access/xlogdefs.h"
#include "utils/relcache.h"

#include "sequence/detect.h"

typedef struct Cover
{
	/*
	 * Replay up to here, or further, leaves the sequence beyond every value handed
	 * out so far.  Invalid if the sequence is not WAL-logged.
	 */
	XLogRecPtr lsn;
	bool needs_commit;	/* provided that this transaction's commit is replayed too */
	bool replaced_file; /* earlier draws may have come from a file that the commit removes */
} Cover;

typedef struct SequenceState
{
	int64 last_value;
	int64 logged_value; /* what the page's last record is meant to hold */
	bool is_called;
	XLogRecPtr lsn;
	int32 window; /* -1 if that record is not ours */
} SequenceState;

extern void sequence_page_init(void);
extern Cover sequence_page_cover(Draw draw, bool committing);
extern void sequence_page_narrow_if_new(Oid relid);
extern SequenceState sequence_page_state(Relation rel);

#endif
