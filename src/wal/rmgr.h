/*-------------------------------------------------------------------------
 *
 * rmgr.h
 *	  The resource manager for our records.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_RMGR_H
#define REMOTE_WAL_WAL_RMGR_H

extern void rmgr_init(void);

#endif
