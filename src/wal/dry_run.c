/*-------------------------------------------------------------------------
 *
 * dry_run.c
 *	  Counting the WAL that a dry run does not write.
 *
 * Under remote_wal.dry_run, our records are built as usual and
 * then counted instead of inserted.  This file takes no lock and allocates nothing,
 * so it may be called with pages locked or while a subtransaction aborts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlogrecord.h"

#include "common/stats.h"
#include "wal/dry_run.h"

/* The last subtransaction for which we have counted the top-level XID */
static TransactionId top_xid_counted_for;

/*
 * Count one record.  "length" is the size of its block headers and data.  We add what
 * XLogInsert() would: the record header, the top-level XID if this is a
 * subtransaction's first record, and alignment.
 */
void
dry_run_count_record(int length)
{
	/*
	 * The server adds the top-level XID until a subtransaction has inserted a record.  A dry run
	 * inserts none, so IsSubxactTopXidLogPending() can stay true, and we must remember that we
	 * have counted it.
	 */
	if (IsSubxactTopXidLogPending() && top_xid_counted_for != GetCurrentTransactionIdIfAny())
	{
		top_xid_counted_for = GetCurrentTransactionIdIfAny();
		length += 1 + sizeof(TransactionId);
	}
	stats_add(STATS_DRY_RUN_BYTES, MAXALIGN(SizeOfXLogRecord + length));
}
