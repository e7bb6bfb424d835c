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

extern void expiry_init(void);
extern bool expiry_enlist(const RelFileLocator *locator, TimestampTz now);
extern void expiry_end_dropped_files(void);

/* For the statements that copy a database */
extern void expiry_try_end_in_database(Oid database);
extern void expiry_end_in_template(Oid database);
extern void expiry_end_template_file(const RelFileLocator *locator);
extern void expiry_follow_move(Oid database, Oid old_tablespace, Oid new_tablespace);

/* For our background worker */
extern void expiry_worker_starts(void);
extern long expiry_work(void);
extern void expiry_worker_stops(void);

#endif
