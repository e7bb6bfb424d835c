/*-------------------------------------------------------------------------
 *
 * window.h
 *	  How many values to log ahead.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_WINDOW_H
#define REMOTE_WAL_SEQUENCE_WINDOW_H

#include "catalog/pg_sequence.h"
#include "datatype/timestamp.h"

/* The window that we last logged for a sequence */
typedef struct Window
{
	TimestampTz logged_at;
	int32 size;

	/* These decide whether the window is renewed at its half or its end; see window_begin(). */
	uint16 half_usecs; /* how long half a window has lately lasted */
	uint8 outruns;	   /* goes up when a half is used before its record is flushed, else down */
	uint8 late_left;   /* how many more windows to renew at their end */
} Window;

extern bool window_is_due(const Window *window, const FormData_pg_sequence *params,
						  int64 last_value, int64 log_cnt, int log_ahead);
extern int32 window_next(const Window *window, const FormData_pg_sequence *params, int64 last_value,
						 int log_ahead, bool used_up, TimestampTz now);
extern Window window_begin(const Window *last, int32 size, bool outrun, TimestampTz now);

#endif
