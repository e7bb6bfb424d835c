/*-------------------------------------------------------------------------
 *
 * mode.h
 *	  The settings for sequences.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_MODE_H
#define REMOTE_WAL_SEQUENCE_MODE_H

#include "access/xact.h"

/* In the order of their strictness */
typedef enum SequenceSync
{
	SYNC_OFF,
	SYNC_ON,
	SYNC_IMMEDIATE,
} SequenceSync;

extern void mode_init(void);
extern bool mode_is_on(void);
extern bool mode_is_immediate(void);
extern int mode_log_ahead(void);
extern SyncCommitLevel mode_commit_level(void);
extern void mode_raise_commit(void);

#endif
