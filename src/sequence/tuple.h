/*-------------------------------------------------------------------------
 *
 * tuple.h
 *	  The one tuple of a sequence's page, and its WAL record.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_TUPLE_H
#define REMOTE_WAL_SEQUENCE_TUPLE_H

#include "commands/sequence.h"
#include "storage/buf.h"

#include "compat.h"

/* How many values the server logs ahead (SEQ_LOG_VALS).  We call a larger window "wide". */
#define BASE_WINDOW 32

extern Buffer sequence_file_pin(const RelFileLocator *locator);
extern Form_pg_sequence_data sequence_tuple(Buffer buffer);
extern XLogRecPtr sequence_tuple_log(Buffer buffer, const RelFileLocator *locator,
									 int64 logged_value, int32 log_cnt);

#endif
