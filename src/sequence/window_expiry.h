/*-------------------------------------------------------------------------
 *
 * window_expiry.h
 *	  Ending the windows that are wider than the server's own.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_WINDOW_EXPIRY_H
#define REMOTE_WAL_SEQUENCE_WINDOW_EXPIRY_H

#include "datatype/timestamp.h"

#include "compat.h"

extern void wide_init(void);
extern bool wide_enlist(const RelFileLocator *locator, TimestampTz now);
extern void wide_end_dropped_files(void);

/* For the statements that copy a database */
extern void wide_try_end_in_database(Oid database);
extern void wide_end_in_template(Oid database);
extern void wide_end_template_file(const RelFileLocator *locator);
extern void wide_follow_move(Oid database, Oid old_tablespace, Oid new_tablespace);

/* For the worker */
extern void wide_worker_starts(void);
extern long wide_work(void);
extern void wide_worker_stops(void);

#endif
