/*-------------------------------------------------------------------------
 *
 * held_locks.h
 *	  The relations that this backend has locked.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_HELD_LOCKS_H
#define REMOTE_WAL_COMMON_HELD_LOCKS_H

#include "nodes/pg_list.h"

extern List *locked_for_drawing(void);
extern List *locked_for_drawing_or_altering(void);
extern List *locked_foreign_tables(void);
extern bool holds_drawing_lock(Oid relid);

#endif
