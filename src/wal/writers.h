/*-------------------------------------------------------------------------
 *
 * writers.h
 *	  How far into the WAL our records reach, and who may still write more.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_WRITERS_H
#define REMOTE_WAL_WAL_WRITERS_H

#include "access/xlogdefs.h"

/* The values of remote_wal.level */
typedef enum SidecarLevel
{
	LEVEL_OFF,
	LEVEL_MINIMAL,
	LEVEL_REMOTE,
} SidecarLevel;

/* The settings that say what is written, as one word that can be read atomically */
typedef union WalSettings
{
	struct
	{
		uint8 level;
		bool log_commands;
		bool dry_run;
		bool log_users; /* it has an effect only with log_commands */
	};
	uint32 word;
} WalSettings;

typedef struct WritersStatus
{
	WalSettings settings;
	int writers;	/* transactions that may write more records */
	XLogRecPtr lsn; /* no record of ours ends after this */
} WritersStatus;

extern void writers_init(void);
extern void writers_assign_settings(WalSettings settings);
extern WalSettings writers_settings(void);
extern WalSettings writers_join(void);
extern void writers_note_record(XLogRecPtr lsn);
extern void writers_leave(void);
extern WritersStatus writers_status(void);

/* Do these settings call for sidecars or command records?  dry_run makes no difference here. */
static inline bool
wal_settings_write_records(WalSettings settings)
{
	return settings.level != LEVEL_OFF || settings.log_commands;
}

#endif
