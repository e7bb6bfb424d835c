/*-------------------------------------------------------------------------
 *
 * segment.h
 *	  Finding the file that holds a WAL segment.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_INSPECT_SEGMENT_H
#define REMOTE_WAL_INSPECT_SEGMENT_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

/* A segment, and the timelines whose file of it has the WAL that is wanted */
typedef struct SegmentRequest
{
	XLogSegNo segno;
	TimeLineID best_tli;   /* the file to take if it exists */
	TimeLineID oldest_tli; /* otherwise this timeline's, or a later one's */
	List *history;		   /* this server's timelines */
} SegmentRequest;

/* Where a segment was found.  All zeroes means that none has been. */
typedef struct SegmentFile
{
	XLogSegNo segno;
	char path[MAXPGPATH];
} SegmentFile;

extern void segment_init(void);
extern int segment_open(const SegmentRequest *request, SegmentFile *file);
extern bool segment_is_in_pg_wal(XLogSegNo segno, TimeLineID tli);
extern bool segment_was_recycled(const SegmentFile *file, int fd);
extern void segment_report_removed(XLogSegNo segno, TimeLineID tli);

#endif
