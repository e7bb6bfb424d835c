/*-------------------------------------------------------------------------
 *
 * level.h
 *	  remote_wal.level, and the level of the current transaction.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_LEVEL_H
#define REMOTE_WAL_SIDECAR_LEVEL_H

#include "sidecar/horizon.h"

extern void level_init(const char *refusal);
extern SidecarLevel level_of_transaction(void);
extern void level_end_transaction(void);

#endif
