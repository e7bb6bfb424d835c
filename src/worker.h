/*-------------------------------------------------------------------------
 *
 * worker.h
 *	  The background worker.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WORKER_H
#define REMOTE_WAL_WORKER_H

extern void worker_init(void);

#endif
