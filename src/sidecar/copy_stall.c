/*-------------------------------------------------------------------------
 *
 * copy_stall.c
 *	  Pins that would hold up VACUUM while a COPY waits for its input.
 *
 * The client of a COPY FROM can fall silent between two rows for hours.  No hook tells us, so the
 * pages of the batch stay pinned all that time, and a VACUUM could wait as long for one of them.
 * But VACUUM waits for a pin only if it must freeze something on the page, and it cannot freeze
 * the tuples of a running transaction.  So during a COPY, batch.c keeps only the pages that hold
 * nothing but this transaction's tuples.  This file has the two tests that it needs for that.
 *
 * A page is examined under a share lock.  The caller holds a pin and no lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/copy.h"
#include "storage/bufmgr.h"

#include "common/statement_stack.h"
#include "sidecar/copy_stall.h"
#include "wal/tuple_cid.h"

/*
 * Could a COPY FROM wait for input before its statement ends and releases the batch?  It could
 * while it reads rows, which its error context shows, even in table synchronization.  It also
 * could while it runs its BEFORE STATEMENT triggers.  When its queued AFTER triggers run, all
 * input has been read.
 */
bool
copy_stall_is_possible(void)
{
	for (const ErrorContextCallback *context = error_context_stack; context;
		 context = context->previous)
	{
		if (context->callback == CopyFromErrorCallback)
			return true;
	}
	return statement_stack_copy_is_starting();
}

/*
 * Does this page hold another transaction's tuple, which VACUUM might have to freeze?  The
 * first known_ours tuples are skipped, because the caller inserted them.
 */
bool
copy_stall_would_hold_up_vacuum(Buffer buffer, int known_ours)
{
	Page page = BufferGetPage(buffer);
	TransactionId ours = GetCurrentTransactionIdIfAny();
	bool others = false;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	for (int offset = known_ours + 1; offset <= PageGetMaxOffsetNumber(page) && !others; offset++)
	{
		HeapTupleHeader tuple = tuple_at(page, offset);

		others = tuple && HeapTupleHeaderGetRawXmin(tuple) != ours &&
				 !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(tuple));
	}
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return others;
}
