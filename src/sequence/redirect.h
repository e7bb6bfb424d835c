/*-------------------------------------------------------------------------
 *
 * redirect.h
 *	  Plans for the draws that the wrapper does not see.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_REDIRECT_H
#define REMOTE_WAL_SEQUENCE_REDIRECT_H

extern void redirect_init(bool nextval_is_wrapped);
extern bool redirect_has_missed(void);

#endif
