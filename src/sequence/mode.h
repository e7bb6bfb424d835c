/*-------------------------------------------------------------------------
 *
 * mode.h
 *	  The settings for sequences.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_MODE_H
#define REMOTE_WAL_SEQUENCE_MODE_H

extern void mode_init(void);
extern bool mode_is_on(void);
extern bool mode_is_immediate(void);
extern int mode_log_ahead(void);

#endif
