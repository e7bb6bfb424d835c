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

#include "compat.h"

/* In the order of their strictness */
typedef enum SequenceSync
{
	SYNC_OFF,
	SYNC_ON,
	SYNC_IMMEDIATE,
} SequenceSync;

typedef struct SyncSetting
{
	int value;
	LocalTransactionId changed_in; /* the last transaction in which it changed to or from off */
} SyncSetting;

extern SyncSetting sync_setting;

extern void sequence_settings_init(void);
extern int setting_log_ahead(void);
extern SyncCommitLevel setting_commit_level(void);
extern void setting_raise_commit(void);

/* Is the setting on, or has it been at any time in this transaction? */
static inline bool
setting_is_on(void)
{
	return sync_setting.value != SYNC_OFF || sync_setting.changed_in == MyLocalTransactionId;
}

static inline bool
setting_is_immediate(void)
{
	return sync_setting.value == SYNC_IMMEDIATE;
}

#endif
