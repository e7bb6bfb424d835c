/*-------------------------------------------------------------------------
 *
 * sync.c
 *	  When drawn values are made durable.
 *
 * The work is done before the commit record is written, never left to that
 * record's own flush.  A transaction may have no commit record, or an asynchronous
 * one, and a commit whose wait for a standby is cancelled still succeeds.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "fmgr.h"
#include "miscadmin.h"

#include "compat.h"
#include "sequence/mode.h"
#include "sequence/page.h"
#include "sequence/sync.h"
#include "sequence/touched.h"
#include "sequence/wait.h"

SQL_FUNCTION(remote_wal_durable);

/* Make every value that this transaction has drawn durable. */
static void
sync_transaction(void)
{
	List *sequences = touched_sequences();
	XLogRecPtr lsn = InvalidXLogRecPtr;
	ListCell *cell;

	if (sequences == NIL)
		return;

	foreach(cell, sequences)
	{
		XLogRecPtr covering = sequence_page_cover(lfirst_oid(cell));

		lsn = Max(lsn, covering);
	}
	list_free(sequences);
	wait_until_durable(lsn);
}

/* For the draws that the planner could not redirect */
void
sync_end_statement(void)
{
	/* A parallel worker cannot draw, and a rollback must not wait for a standby. */
	if (mode_is_immediate() && IsTransactionState() && !IsInParallelMode() &&
		TransactionBlockStatusCode() != 'E')
		sync_transaction();
}

/*
 * remote_wal.durable(value, sequence): returns its first argument once what the
 * transaction drew from the sequence, or from any if that is 0, is durable.
 *
 * The value is drawn by the caller's own expression, so every permission check
 * stays the server's and this function needs none.
 */
Datum
remote_wal_durable(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(1);

	if (!OidIsValid(relid))
		sync_transaction();
	else if (touched_includes(relid))
		wait_until_durable(sequence_page_cover(relid));

	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}

void
sync_pre_commit(void)
{
	if (mode_is_on())
		sync_transaction();
}
