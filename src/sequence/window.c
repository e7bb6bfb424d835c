/*-------------------------------------------------------------------------
 *
 * window.c
 *	  How many values to log ahead.
 *
 * Each record costs a flush and a round trip to the standbys, and each value
 * logged ahead is one that a crash skips.  So a sequence gets about as many values
 * as it hands out in a second, and a quiet one gets what the server would give it.
 * Nothing here bears on whether a value can repeat.
 *
 * A new window never exceeds the log_ahead limit or passes the end of the sequence.  These
 * functions only compute; page.c keeps each Window under its page's content lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"

#include "sequence/tuple.h"
#include "sequence/window.h"

/* A window that is due for renewal sooner than this was too small. */
#define HOT_USECS (USECS_PER_SEC / 2)
/* A window that lasts longer than this was too large. */
#define QUIET_USECS (2 * USECS_PER_SEC)

/*
 * Once the count of outrun windows passes the first number, up to the second number of
 * windows are renewed at their end.  See window_begin().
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

/* Should a window that still has log_cnt values be replaced now? */
bool
window_is_due(const Window *window, const FormData_pg_sequence *params, int64 last_value,
			  int64 log_cnt, int log_ahead)
{
	/* The window is larger than this draw allows. */
	if (log_cnt > log_ahead)
		return true;

	/* The window is wide, and the sequence has gone quiet. */
	if (log_cnt > BASE_WINDOW &&
		GetCurrentStatementStartTimestamp() - window->logged_at > QUIET_USECS)
		return true;

	/*
	 * Renew before the window runs out, or the server would log, which spends an XID and
	 * makes every backend wait.  Backends draw the second half while our record is on its
	 * way.
	 */
	return log_cnt < window->size &&
		   log_cnt < Max(params->seqcache, window->late_left > 0 ? 0 : window->size / 2) &&
		   log_cnt < largest_window(params, last_value, log_ahead);
}

/*
 * Return the size of the window to follow this one, which is NULL if there was none.  The
 * size doubles if draws used the window up quickly, and shrinks to about a second's worth
 * if the window lasted long.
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
 * Return the window of this size that replaces "last", which is NULL if there was
 * none.  "outrun" says that draws needed the last window's record before it was flushed.
 *
 * Renewing at the half hides the flush from the draws, but gives each flush only half
 * a window.  If draws keep outrunning the flush of a window that cannot grow, they
 * wait anyway, and a whole window for each flush may be faster.  So we try renewing at
 * the end, and go on with it while a whole window takes less time than two halves did.
 * One slow window may be chance, so it only shortens the trial.
 */
Window
window_begin(const Window *last, int32 size, bool outrun, TimestampTz now)
{
	Window window = {.logged_at = now, .size = size};
	int64 age;

	if (last == NULL || last->size != size)
		return window;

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
