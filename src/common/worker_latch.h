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

extern void wakeup_init(void);
extern void wakeup_register_worker(void);
extern int wakeup_worker_pid(void);
extern void wakeup_worker(void);

#endif
