/*-------------------------------------------------------------------------
 *
 * write.c
 *	  Writing the sidecars of some pages.
 *
 * batch.c hands us pinned pages, each with the offsets of the tuples that were changed.  We lock
 * the pages, read the command ids of those tuples, and write them to the WAL in as few records as
 * we can.
 *
 * t_cid is read from the page under the same exclusive lock as the record is written, and is never
 * remembered from the change.  So whatever happened to the tuple in between, in this backend or
 * another, the last record about it in the WAL agrees with the page.
 *
 * Other backends lock heap pages in an order of their own.  To avoid a deadlock with them, we wait
 * for a page's lock only while we hold none.  If a page is busy, we finish the record that we
 * have, and start a new one with that page.
 *
 * This code also runs while a subtransaction aborts, when running out of memory must not raise
 * another error.  It therefore allocates nothing.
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
#include "compat.h"
#include "sidecar/write.h"
#include "wal/dry_run.h"
#include "wal/settings.h"
#include "wal/tuple_cid.h"
#include "wal/writers.h"

/*
 * A run is a SidecarRun.  Their number is limited so that a record can be built on the stack; a
 * page that has more is spread over several records.
 */
#define MAX_RUNS_PER_BLOCK 256
#define MAX_BLOCK_DATA (1 + SidecarMaxPayload(MAX_RUNS_PER_BLOCK))

/* A record that is being put together.  Its buffers are locked. */
typedef struct Record
{
	int nblocks;
	int ntuples;
	Buffer buffers[SIDECAR_MAX_PAGES];
	int starts[SIDECAR_MAX_PAGES + 1]; /* of each block's data: an opcode, then its payload */
	uint8 data[3 * MAX_BLOCK_DATA];
} Record;

/*
 * Reserve room for a record of many blocks.  Call this before write_sidecars() can be given
 * several pages, since that may happen during an abort, which must not allocate.
 */
void
write_reserve_many_pages(void)
{
	XLogEnsureRecordSpace(SIDECAR_MAX_PAGES - 1, SIDECAR_MAX_PAGES);
}

/*
 * For a dry run, count the bytes that the record would take in the WAL.  As in XLogInsert(), a
 * block needs no locator if it has the same one as the block before.
 */
static void
count_record(const Record *record)
{
	int length = record->starts[record->nblocks] - (record->nblocks > 1 ? 0 : 1);
	RelFileLocator previous = {0};

	for (int i = 0; i < record->nblocks; i++)
	{
		RelFileLocator locator;
		ForkNumber fork;
		BlockNumber block;

		BufferGetTag(record->buffers[i], &locator, &fork, &block);
		length += SizeOfXLogRecordBlockHeader + sizeof(block);
		if (!RelFileLocatorEquals(locator, previous))
			length += sizeof(locator);
		previous = locator;
	}
	dry_run_count_record(length);
}

/* Insert the record into the WAL, and set the LSN of its pages, which are locked. */
static void
insert_record(Record *record)
{
	uint64 wal_bytes_before = pgWalUsage.wal_bytes;
	bool many = record->nblocks > 1;
	XLogRecPtr lsn;

	Assert(!transaction_wal_settings()->dry_run && (!many || transaction_allows_many_pages()));
	START_CRIT_SECTION();
	XLogBeginInsert();
	for (int i = 0; i < record->nblocks; i++)
	{
		/* A single block's opcode goes into the record's header. */
		int start = record->starts[i] + (many ? 0 : 1);

		MarkBufferDirty(record->buffers[i]);
		/*
		 * Keep the data even if the record gets a page image.  Replay would not need both, but the
		 * SQL functions that read sidecars would find nothing to report.
		 */
		XLogRegisterBuffer(i, record->buffers[i], REGBUF_STANDARD | REGBUF_KEEP_DATA);
		XLogRegisterBufData(i, (char *) &record->data[start], record->starts[i + 1] - start);
	}
	lsn = XLogInsert(REMOTE_WAL_RMGR_ID, many ? XLOG_SIDECAR_PAGES : record->data[0]);
	for (int i = 0; i < record->nblocks; i++)
		PageSetLSN(BufferGetPage(record->buffers[i]), lsn);
	writers_note_record(lsn);
	END_CRIT_SECTION();

	stats_add(STATS_SIDECAR_RECORDS, 1);
	stats_add(STATS_SIDECAR_BYTES, MAXALIGN64(pgWalUsage.wal_bytes - wal_bytes_before));
	stats_add(STATS_SIDECAR_TUPLES, record->ntuples);
}

/* Write or count the record, unlock its pages, and leave it empty for reuse. */
static void
finish_record(Record *record)
{
	if (unlikely(transaction_wal_settings()->dry_run))
		count_record(record);
	else
		insert_record(record);
	for (int i = 0; i < record->nblocks; i++)
		LockBuffer(record->buffers[i], BUFFER_LOCK_UNLOCK);
	record->nblocks = record->ntuples = 0;
}

/*
 * Lock a buffer exclusively, as the record's next page.  If the record can take no more pages or
 * the lock is not free, finish the record first, so that we never wait while we hold a lock.
 */
static void
lock_for_record(Record *record, Buffer buffer)
{
	if (record->nblocks > 0)
	{
		if (transaction_allows_many_pages() && record->nblocks < SIDECAR_MAX_PAGES &&
			record->starts[record->nblocks] + MAX_BLOCK_DATA <= (int) sizeof(record->data) &&
			ConditionalLockBuffer(buffer))
			return;
		finish_record(record);
	}
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
}

/* Encode a locked page's runs as the record's next block. */
static void
add_block(Record *record, Buffer buffer, const SidecarRun *runs, int nruns)
{
	int start = record->starts[record->nblocks];
	uint8 *opcode = &record->data[start];
	int length = sidecar_encode(GetTopFullTransactionIdIfAny(), GetCurrentTransactionIdIfAny(),
								runs, nruns, opcode + 1, opcode);

	Assert(record->nblocks < SIDECAR_MAX_PAGES);
	record->buffers[record->nblocks++] = buffer;
	record->starts[record->nblocks] = start + 1 + length;
	for (int i = 0; i < nruns; i++)
		record->ntuples += runs[i].count;
}

/* Return the first offset, at most "end", whose tuple does not have this run's t_cid. */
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
 * Lock a page, read the t_cid of its changed tuples, and add them to the record.  The page
 * stays locked until the record is finished, unless it had nothing to log.
 */
static void
add_page(Record *record, const PageChanges *changed)
{
	bool minimal = transaction_sidecar_level() == LEVEL_MINIMAL;
	TransactionId top_xid = GetTopTransactionIdIfAny();
	Buffer buffer = changed->buffer;
	Page page = BufferGetPage(buffer);
	SidecarRun runs[MAX_RUNS_PER_BLOCK];
	int nruns = 0;

	lock_for_record(record, buffer);

	for (const Change *change = changed->changes; change < changed->changes + changed->nchanges;
		 change++)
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

			/* A failed update or delete is noted too, and its TID may have named no tuple. */
			if (tuple == NULL)
				break;

			run.t_cid = HeapTupleHeaderGetRawCommandId(tuple);
			run.combo = tuple_is_combo(tuple);
			offset = end_of_run(page, &run, change->end);
			run.count = offset - run.offset;

			/*
			 * Level minimal skips command id 0, which replay sets anyway.  Combo id 0 must be
			 * logged, because replay clears the combo flag.
			 */
			if (minimal && run.t_cid == FirstCommandId && !run.combo)
				continue;

			/*
			 * If the array fills up, write the runs before we unlock the page, since their t_cid
			 * could change afterwards.
			 */
			runs[nruns++] = run;
			if (nruns == MAX_RUNS_PER_BLOCK)
			{
				add_block(record, buffer, runs, nruns);
				finish_record(record);
				lock_for_record(record, buffer);
				nruns = 0;
			}
		}
	}

	if (nruns > 0)
		add_block(record, buffer, runs, nruns);
	else
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
}

/*
 * Write the sidecars for these pages' changes.  Each page must have been pinned since its changes
 * were made.  No page may be given twice, or we would wait for our own lock on it.
 */
void
write_sidecars(const PageChanges *pages, int npages)
{
	Record record;

	record.nblocks = record.ntuples = record.starts[0] = 0;
	for (int i = 0; i < npages; i++)
		add_page(&record, &pages[i]);
	if (record.nblocks > 0)
		finish_record(&record);
}
