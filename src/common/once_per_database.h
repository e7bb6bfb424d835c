/*-------------------------------------------------------------------------
 *
 * once_per_database.h
 *	  Doing something once for each database.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_ONCE_PER_DATABASE_H
#define REMOTE_WAL_COMMON_ONCE_PER_DATABASE_H

extern void once_per_database_init(void);
extern bool once_per_database(void);

#endif
