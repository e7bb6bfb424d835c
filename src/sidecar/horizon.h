/*-------------------------------------------------------------------------
 *
 * horizon.h
 *	  How far into the WAL sidecars reach, and who may still write more.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_HORIZON_H
#define REMOTE_WAL_SIDECAR_HORIZON_H

#include "access/xlogdefs.h"

typedef enum SidecarLevel
{
	LEVEL_OFF,
	LEVEL_MINIMAL,
	LEVEL_REMOTE,
} SidecarLevel;

typedef struct Horizon
{
	SidecarLevel level;
	int capturing;	/* transactions that may write more sidecars */
	XLogRecPtr lsn; /* no sidecar ends after this */
} Horizon;

extern void horizon_init(void);
extern void horizon_set_level(SidecarLevel level);
extern SidecarLevel horizon_begin_capture(void);
extern void horizon_advance(XLogRecPtr lsn);
extern void horizon_end_capture(void);
extern Horizon horizon_read(void);

#endif
