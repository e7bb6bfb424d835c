/*-------------------------------------------------------------------------
 *
 * standby_wait.h
 *	  Waiting until an LSN is on disk here and on the synchronous standbys.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_STANDBY_WAIT_H
#define REMOTE_WAL_SEQUENCE_STANDBY_WAIT_H

#include "access/xact.h"
#include "access/xlogdefs.h"

extern void standby_wait_init(void (*callback)(void));
extern void wait_until_durable(XLogRecPtr lsn, SyncCommitLevel floor);
extern void standby_wait_request_flush(XLogRecPtr lsn);
extern void standby_wait_work(void);

#endif
