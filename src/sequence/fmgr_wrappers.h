/*-------------------------------------------------------------------------
 *
 * fmgr_wrappers.h
 *	  Wrappers around nextval() and the functions that read a sequence.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_FMGR_WRAPPERS_H
#define REMOTE_WAL_SEQUENCE_FMGR_WRAPPERS_H

extern bool wrapper_init(void);
extern void wrapper_end_transaction(void);

#endif
