/*-------------------------------------------------------------------------
 *
 * settings.h
 *	  The settings for sequences.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_SETTINGS_H
#define REMOTE_WAL_SEQUENCE_SETTINGS_H

#include "access/xact.h"

/* The modes, from the weakest to the strictest */
typedef enum SequenceSync
{
	SYNC_OFF,
	SYNC_ON,
	SYNC_IMMEDIATE,
} SequenceSync;

extern void sequence_settings_init(void);
extern bool setting_is_on(void);
extern bool setting_is_immediate(void);
extern int setting_log_ahead(void);
extern SyncCommitLevel setting_commit_level(void);
extern void setting_raise_commit(void);

#endif
