/*-------------------------------------------------------------------------
 *
 * fmgr_wrappers.h
 *	  Wrappers around nextval() and the functions that read a sequence.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_FMGR_WRAPPERS_H
#define REMOTE_WAL_SEQUENCE_FMGR_WRAPPERS_H

extern bool fmgr_wrappers_init(void);
extern void fmgr_wrappers_note_function(Oid funcid);
extern void fmgr_wrappers_end_transaction(void);

#endif
