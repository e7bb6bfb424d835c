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

/* The values of remote_wal.sequence_sync, or "modes", from the weakest to the strictest */
typedef enum SequenceSync
{
	SYNC_OFF,
	SYNC_ON,
	SYNC_IMMEDIATE,
} SequenceSync;

/* sequence_commit uses the values of synchronous_commit, with "off" standing for "inherit". */
#define COMMIT_INHERIT SYNCHRONOUS_COMMIT_OFF

/*
 * A sequence's security label can set a "floor", the least commit level for its draws.  This
 * value stands for no floor.
 */
#define NO_FLOOR SYNCHRONOUS_COMMIT_OFF

/* The settings that a session can change, and that decide whether its draws are safe */
typedef enum DrawSetting
{
	SETTING_SEQUENCE_SYNC,
	SETTING_SEQUENCE_COMMIT,
	SETTING_SYNCHRONOUS_COMMIT,
} DrawSetting;

#define DRAW_SETTINGS (SETTING_SYNCHRONOUS_COMMIT + 1)

typedef struct DrawSettings
{
	int values[DRAW_SETTINGS];
} DrawSettings;

extern void sequence_settings_init(void);
extern bool setting_is_on(void);
extern bool setting_is_immediate(void);
extern int setting_log_ahead(void);
extern int setting_timeout_ms(void);
extern DrawSettings setting_draw_settings(void);
extern SyncCommitLevel setting_commit_level(SyncCommitLevel floor);
extern void setting_raise_commit(SyncCommitLevel floor);

#endif
