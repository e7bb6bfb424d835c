/*-------------------------------------------------------------------------
 *
 * wide.h
 *	  Ending the windows that are wider than the server's own.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_WIDE_H
#define REMOTE_WAL_SEQUENCE_WIDE_H

#include "datatype/timestamp.h"

#include "compat.h"

extern void wide_init(void);
extern bool wide_enlist(const RelFileLocator *locator, TimestampTz now);
extern void wide_end_dropped_files(void);
extern void wide_end_in_database(Oid database);
extern void wide_end_in_template(void);

/* For the worker */
extern void wide_worker_starts(void);
extern long wide_work(void);
extern void wide_worker_stops(void);

#endif
