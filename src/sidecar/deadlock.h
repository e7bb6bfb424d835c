/*-------------------------------------------------------------------------
 *
 * deadlock.h
 *	  Breaking deadlocks that run through a kept pin.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_DEADLOCK_H
#define REMOTE_WAL_SIDECAR_DEADLOCK_H

extern long deadlock_work(void);

#endif
