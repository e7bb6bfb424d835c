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

typedef enum SidecarLevel
{
	LEVEL_OFF,
	LEVEL_MINIMAL,
	LEVEL_REMOTE,
} SidecarLevel;

/* The settings that say what is written, as one word that can be read atomically */
typedef union CaptureMode
{
	struct
	{
		uint8 level;
		bool log_commands;
		bool dry_run;
	};
	uint32 word;
} CaptureMode;

typedef struct Horizon
{
	CaptureMode mode;
	int capturing;	/* transactions that may write more records */
	XLogRecPtr lsn; /* no record of ours ends after this */
} Horizon;

extern void horizon_init(void);
extern void horizon_set_mode(CaptureMode mode);
extern CaptureMode horizon_mode(void);
extern CaptureMode horizon_begin_capture(void);
extern void horizon_advance(XLogRecPtr lsn);
extern void horizon_end_capture(void);
extern Horizon horizon_read(void);

static inline bool
mode_captures(CaptureMode mode)
{
	return mode.level != LEVEL_OFF || mode.log_commands;
}

#endif
