/*-------------------------------------------------------------------------
 *
 * worker_latch.h
 *	  Whether the background worker runs, and waking it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_WORKER_LATCH_H
#define REMOTE_WAL_COMMON_WORKER_LATCH_H

#include <limits.h>

/*
 * Each of the worker's tasks returns how many milliseconds the worker may sleep.  A task that
 * needs no timeout returns this.
 */
#define NAP_UNTIL_WOKEN LONG_MAX

extern void worker_latch_init(void);
extern void worker_latch_register(void);
extern int worker_latch_pid(void);
extern void worker_latch_set(void);

#endif
