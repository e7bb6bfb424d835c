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

extern void segment_init(void);
extern int segment_open(XLogSegNo segno, TimeLineID tli, List *history, char *path);
extern bool segment_was_recycled(XLogSegNo segno, int fd, const char *path);
extern void segment_report_removed(XLogSegNo segno, TimeLineID tli);

#endif
