/*-------------------------------------------------------------------------
 *
 * wrapper.h
 *	  Wrappers around nextval() and the functions that read a sequence.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_WRAPPER_H
#define REMOTE_WAL_SEQUENCE_WRAPPER_H

extern bool wrapper_init(void);
extern void wrapper_end_transaction(void);

#endif
