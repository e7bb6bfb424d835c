/*-------------------------------------------------------------------------
 *
 * window.c
 *	  How many values to log ahead.
 *
 * A sequence's WAL record holds a value some way ahead of the last one drawn, so that the
 * values in between, its "window", need no record of their own.  This file chooses how large a
 * window is and when it is renewed.  publish.c sizes its rows for subscribers in the same way.
 *
 * Each record costs a flush and a round trip to the standbys, and each value logged ahead is
 * one that a crash skips.  To balance the two, a sequence gets about as many values as it
 * hands out in a second, and a quiet one gets the 32 that the server would give it.  These
 * choices affect speed and gaps, and never whether a value can repeat.
 *
 * A new window never passes the end of the sequence, nor exceeds "log_ahead", which is the
 * lower of remote_wal.sequence_log_ahead and the limit in the sequence's security label.
 * These functions only compute, and take no locks.  Their callers store and protect each
 * Window.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"

#include "sequence/tuple.h"
#include "sequence/window.h"

/*
 * We aim at windows that last a second, and renew them when half is used.  A window that is
 * due for renewal in less than half a second was therefore too small.
 */
#define HOT_USECS (USECS_PER_SEC / 2)
/* A window that lasts more than twice the second that we aim at was too large. */
#define QUIET_USECS (2 * USECS_PER_SEC)

/*
 * These tune the trial of late renewal, which window_begin() explains.  A trial starts once
 * Window.outruns passes OUTRUNS_BEFORE_LATE, so a few slow flushes do not start one.  It lasts
 * for at most LATE_WINDOWS windows, the most that Window.late_left can hold.
 */
#define OUTRUNS_BEFORE_LATE 32
#define LATE_WINDOWS 255

/* Return how many more values the sequence can give before it ends or cycles. */
static uint64
values_left(const FormData_pg_sequence *params, int64 last_value)
{
	int64 step = params->seqincrement;

	/* The arithmetic is unsigned, because the differences can exceed int64. */
	if (step > 0 && last_value < params->seqmax)
		return ((uint64) params->seqmax - (uint64) last_value) / (uint64) step;
	if (step < 0 && last_value > params->seqmin)
		return ((uint64) last_value - (uint64) params->seqmin) / -(uint64) step;
	return 0;
}

/*
 * Return the largest window allowed.  Crashes must not use up a short sequence faster than
 * they do on stock, so a wide window takes at most a thousandth of the values left.
 */
static int32
largest_window(const FormData_pg_sequence *params, int64 last_value, int log_ahead)
{
	uint64 left = values_left(params, last_value);
	uint64 share = Min(left, Max(BASE_WINDOW, left / 1000));

	return (int32) Min(share, (uint64) log_ahead);
}

/*
 * Should this window, which still has log_cnt values, be replaced now?  "log_ahead" is the
 * most values that the caller's draw allows to be logged ahead.
 */
bool
window_is_due(const Window *window, const FormData_pg_sequence *params, int64 last_value,
			  int64 log_cnt, int log_ahead)
{
	/* A crash would skip more values than this draw allows, so the window must shrink. */
	if (log_cnt > log_ahead)
		return true;

	/* The sequence has gone quiet, so a wide window risks a large gap and saves little. */
	if (log_cnt > BASE_WINDOW &&
		GetCurrentStatementStartTimestamp() - window->logged_at > QUIET_USECS)
		return true;

	/*
	 * The server writes its own record once log_cnt is below the sequence's CACHE size.  That
	 * spends an XID, and since page.c trusts only our records, every backend would then wait
	 * for a new one.  So we renew no later than that, and normally at half the window:
	 * backends then draw the second half while our record is on its way to the standbys.
	 *
	 * Renewing gains nothing if none of the window is used, or if a new window could be no
	 * larger than what is left of this one.
	 */
	return log_cnt < window->size &&
		   log_cnt < Max(params->seqcache, window->late_left > 0 ? 0 : window->size / 2) &&
		   log_cnt < largest_window(params, last_value, log_ahead);
}

/*
 * Return the size of the window that follows "window", which is NULL if there was none.  The
 * size doubles if draws used the window up quickly, and shrinks to about a second's worth if
 * the window lasted long.  "used_up" is false if something other than draws, such as a
 * checkpoint, ended the window; a short life is then no reason to grow.
 */
int32
window_next(const Window *window, const FormData_pg_sequence *params, int64 last_value,
			int log_ahead, bool used_up, TimestampTz now)
{
	int32 largest = largest_window(params, last_value, log_ahead);
	int64 size = 0;

	if (window)
	{
		int64 age = now - window->logged_at;

		size = window->size;
		if (used_up && age < HOT_USECS)
			size *= 2;
		else if (age > QUIET_USECS)
			size = size * USECS_PER_SEC / age;
	}
	return (int32) Min(Max(size, BASE_WINDOW), largest);
}

/*
 * Return the window of this size that replaces "last", which is NULL if there was none, and
 * decide whether it will be renewed at its half or at its end.  "outrun" says that draws
 * needed the record of "last" before that record was flushed.
 *
 * Renewing at the half lets draws go on during the flush, but takes one flush for every half
 * window.  If draws keep outrunning the flush of a window that cannot grow, they wait anyway,
 * and one flush for each whole window may be faster.  In that case we start a trial of "late"
 * renewal, at the window's end.  The trial goes on while a whole window takes less time than
 * two halves did.  One slow window may be chance, so it only cuts the rest of the trial to a
 * quarter.
 */
Window
window_begin(const Window *last, int32 size, bool outrun, TimestampTz now)
{
	Window window = {.logged_at = now, .size = size};
	int64 age;

	/* Timings of windows of different sizes cannot be compared, so a new size starts afresh. */
	if (last == NULL || last->size != size)
		return window;

	/* A window that lasted this long is not limited by flushes, and needs no trial. */
	age = Max(now - last->logged_at, 0);
	if (age >= HOT_USECS)
		return window;

	if (last->late_left > 0)
	{
		window.half_usecs = last->half_usecs;
		window.late_left = age / 2 < last->half_usecs ? last->late_left - 1 : last->late_left / 4;
		return window;
	}

	/* Keep a moving average of how long half a window lasts. */
	window.half_usecs = (uint16) Min((3 * (int64) last->half_usecs + age) / 4, PG_UINT16_MAX);
	if (!outrun)
		window.outruns = Max(last->outruns - 1, 0);
	else if (last->outruns < OUTRUNS_BEFORE_LATE)
		window.outruns = last->outruns + 1;
	else
		window.late_left = LATE_WINDOWS;
	return window;
}
