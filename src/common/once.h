/*-------------------------------------------------------------------------
 *
 * once.h
 *	  Doing something once for each database.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_ONCE_H
#define REMOTE_WAL_COMMON_ONCE_H

extern void once_init(void);
extern bool once_claim_database(void);

#endif
