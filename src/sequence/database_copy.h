/*-------------------------------------------------------------------------
 *
 * database_copy.h
 *	  Wide windows in a database that is cloned or moved.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_DATABASE_COPY_H
#define REMOTE_WAL_SEQUENCE_DATABASE_COPY_H

#include "catalog/objectaccess.h"
#include "nodes/nodes.h"

extern void database_before_utility(const Node *statement);
extern void database_object_access(ObjectAccessType access, Oid database);

#endif
