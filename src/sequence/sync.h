/*-------------------------------------------------------------------------
 *
 * sync.h
 *	  When drawn values are made durable.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_SYNC_H
#define REMOTE_WAL_SEQUENCE_SYNC_H

extern void sync_end_statement(void);
extern void sync_pre_commit(void);

#endif
