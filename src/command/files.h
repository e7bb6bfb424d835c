/*-------------------------------------------------------------------------
 *
 * files.h
 *	  Logging which table a file belonged to, before the catalogs forget it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMAND_FILES_H
#define REMOTE_WAL_COMMAND_FILES_H

#include "utils/relcache.h"

extern void files_before_truncate(Relation rel);
extern void files_before_move(Relation rel);
extern void files_after_create(Oid relid);
extern void files_before_drop(Oid relid, bool by_server);

#endif
