/*-------------------------------------------------------------------------
 *
 * write.h
 *	  Writing the sidecars of some pages.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_WRITE_H
#define REMOTE_WAL_SIDECAR_WRITE_H

#include "storage/buf.h"

#include "wal/sidecar_record.h"

/* What one command did to tuples at consecutive offsets */
typedef struct Change
{
	TransactionId xid;
	CommandId cid; /* InvalidCommandId for a lock */
	OffsetNumber offset;
	OffsetNumber end; /* one past the last */
	SidecarOp op;
} Change;

/* A pinned page, and the changes on it that need a sidecar */
typedef struct PageChanges
{
	Buffer buffer;
	int nchanges;
	const Change *changes;
} PageChanges;

extern void write_reserve_many_pages(void);
extern void write_sidecars(const PageChanges *pages, int npages);

#endif
