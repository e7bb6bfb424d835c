/*-------------------------------------------------------------------------
 *
 * copy_stall.c
 *	  Pins that would hold up VACUUM while a COPY waits for its input.
 *
 * A client can fall silent between two rows for hours, and no hook tells us.  VACUUM
 * waits for a pin only if it must freeze something on that page.  So such a COPY
 * keeps the pages that it has filled itself, and no others.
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
 * Is COPY FROM reading, or running its BEFORE STATEMENT triggers?  This also holds
 * for table synchronization, and not for AFTER triggers.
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
