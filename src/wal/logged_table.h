/*-------------------------------------------------------------------------
 *
 * logged_table.h
 *	  The relations whose changes our records describe.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_LOGGED_TABLE_H
#define REMOTE_WAL_WAL_LOGGED_TABLE_H

#include "access/xlog.h"
#include "catalog/catalog.h"
#include "utils/rel.h"

/* Does the server write WAL for changes to this relation, and is it not a system catalog? */
static inline bool
is_logged_table(Relation rel)
{
	return RelationNeedsWAL(rel) && !IsCatalogRelation(rel);
}

#endif
