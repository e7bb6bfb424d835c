/*-------------------------------------------------------------------------
 *
 * mode.h
 *	  remote_wal.sequence_sync.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_MODE_H
#define REMOTE_WAL_SEQUENCE_MODE_H

extern void mode_init(void);
extern bool mode_is_on(void);
extern bool mode_is_immediate(void);

#endif
