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

/* Finds the files for one reader, and keeps those that had to be fetched */
typedef struct SegmentFinder SegmentFinder;

extern void segment_init(void);
extern bool segment_has_archive(void);
extern bool segment_is_in_pg_wal(XLogSegNo segno, TimeLineID tli);
extern SegmentFinder *segment_finder_create(void);
extern int segment_open(SegmentFinder *finder, const SegmentRequest *request);
extern bool segment_close(SegmentFinder *finder, int fd);
extern const char *segment_path(const SegmentFinder *finder);
extern void segment_report_missing(const SegmentFinder *finder, const SegmentRequest *request);
extern void segment_report_removed(XLogSegNo segno, TimeLineID tli);

#endif
