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

/* What a part's call in the worker returns when it has nothing to wait for */
#define NAP_UNTIL_WOKEN LONG_MAX

extern void worker_latch_init(void);
extern void worker_latch_register(void);
extern int worker_latch_pid(void);
extern void worker_latch_set(void);

#endif
