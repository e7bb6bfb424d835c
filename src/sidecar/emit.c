/*-------------------------------------------------------------------------
 *
 * emit.c
 *	  Writing the sidecars of one page.
 *
 * t_cid is read from the page under the same exclusive lock as the record is
 * written, never remembered from the change.  So whatever happened to the tuple
 * in between, in this backend or another, the last record about it in the WAL
 * agrees with the page.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xloginsert.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"

#include "common/stats.h"
#include "sidecar/emit.h"
#include "sidecar/horizon.h"
#include "sidecar/level.h"
#include "sidecar/tuple.h"

#define MAX_RUNS_PER_RECORD 256

static void
insert_record(Buffer buffer, const SidecarRun *runs, int nruns)
{
	uint8 payload[SidecarMaxPayload(MAX_RUNS_PER_RECORD)];
	uint64 wal_bytes_before = pgWalUsage.wal_bytes;
	uint64 tuples = 0;
	XLogRecPtr lsn;
	uint8 opcode;
	int length;

	length = sidecar_encode(GetTopFullTransactionIdIfAny(), GetCurrentTransactionIdIfAny(),
							runs, nruns, payload, &opcode);

	START_CRIT_SECTION();
	MarkBufferDirty(buffer);
	XLogBeginInsert();
	/* Redo could do with a page image alone, but the readers could not. */
	XLogRegisterBuffer(0, buffer, REGBUF_STANDARD | REGBUF_KEEP_DATA);
	XLogRegisterBufData(0, (char *) payload, length);
	lsn = XLogInsert(REMOTE_WAL_RMGR_ID, opcode);
	PageSetLSN(BufferGetPage(buffer), lsn);
	horizon_advance(lsn);
	END_CRIT_SECTION();

	for (int i = 0; i < nruns; i++)
		tuples += runs[i].count;
	stats_add(STATS_SIDECAR_RECORDS, 1);
	stats_add(STATS_SIDECAR_BYTES, MAXALIGN64(pgWalUsage.wal_bytes - wal_bytes_before));
	stats_add(STATS_SIDECAR_TUPLES, tuples);
}

/* The offset, at most "end", where tuples stop having this run's t_cid */
static OffsetNumber
end_of_run(Page page, const SidecarRun *run, OffsetNumber end)
{
	int offset = run->offset + 1;

	for (; offset < end; offset++)
	{
		HeapTupleHeader tuple = own_tuple(page, offset);

		if (HeapTupleHeaderGetRawCommandId(tuple) != run->t_cid ||
			tuple_is_combo(tuple) != run->combo)
			break;
	}
	return offset;
}

/*
 * Log these changes to a page that has been pinned since they were made.  This
 * also runs while a subtransaction aborts, so it allocates nothing.
 */
void
emit_sidecars(Buffer buffer, const Change *changes, int nchanges)
{
	bool minimal = level_of_transaction() == LEVEL_MINIMAL;
	TransactionId top_xid = GetTopTransactionIdIfAny();
	Page page = BufferGetPage(buffer);
	SidecarRun runs[MAX_RUNS_PER_RECORD];
	int nruns = 0;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);

	for (const Change *change = changes; change < changes + nchanges; change++)
	{
		OffsetNumber offset = change->offset;

		while (offset < change->end)
		{
			HeapTupleHeader tuple = tuple_at(page, offset);
			SidecarRun run = {
				.subxact = change->xid - top_xid,
				.command_id = change->cid,
				.offset = offset,
				.op = change->op,
			};

			/* A call that failed may have been given a TID without a tuple. */
			if (tuple == NULL)
				break;

			run.t_cid = HeapTupleHeaderGetRawCommandId(tuple);
			run.combo = tuple_is_combo(tuple);
			offset = end_of_run(page, &run, change->end);
			run.count = offset - run.offset;

			/* Replay gives a plain 0 by itself.  Combo id 0 is not that. */
			if (minimal && run.t_cid == FirstCommandId && !run.combo)
				continue;

			if (nruns == MAX_RUNS_PER_RECORD)
			{
				insert_record(buffer, runs, nruns);
				nruns = 0;
			}
			runs[nruns++] = run;
		}
	}
	if (nruns > 0)
		insert_record(buffer, runs, nruns);

	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
}
