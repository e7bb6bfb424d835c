/*-------------------------------------------------------------------------
 *
 * copy_stall.h
 *	  Pins that would hold up VACUUM while a COPY waits for its input.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_COPY_STALL_H
#define REMOTE_WAL_SIDECAR_COPY_STALL_H

#include "storage/buf.h"

extern bool copy_stall_is_possible(void);
extern bool copy_stall_would_hold_up_vacuum(Buffer buffer, int known_ours);

#endif
