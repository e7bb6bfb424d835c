/*-------------------------------------------------------------------------
 *
 * listing.h
 *	  What the functions that list records have in common.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_INSPECT_LISTING_H
#define REMOTE_WAL_INSPECT_LISTING_H

#include "compat.h"
#include "wal/record_kind.h"

extern Oid listing_relation(const RelFileLocator *locator);
extern List *listing_tables(Oid relid, const char *what);
extern void listing_check(const XLogReaderState *record, const char *error);

/* Is this a sidecar? The record may belong to any resource manager. */
static inline bool
is_sidecar_record(const XLogReaderState *record)
{
	return XLogRecGetRmid(record) == REMOTE_WAL_RMGR_ID && record_kind(record) == RECORD_SIDECAR;
}

#endif
