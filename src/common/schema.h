/*-------------------------------------------------------------------------
 *
 * schema.h
 *	  Taking over an empty schema "remote_wal" when the extension is created.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_SCHEMA_H
#define REMOTE_WAL_COMMON_SCHEMA_H

#include "nodes/nodes.h"

extern void schema_before_utility(Node *statement);

#endif
