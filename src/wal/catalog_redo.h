/*-------------------------------------------------------------------------
 *
 * catalog_redo.h
 *	  remote_wal.replay_catalogs.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_CATALOG_REDO_H
#define REMOTE_WAL_WAL_CATALOG_REDO_H

extern void catalog_redo_init(void);

#endif
