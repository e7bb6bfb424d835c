/*-------------------------------------------------------------------------
 *
 * relation_overhead.c
 *	  remote_wal.relation_overhead(): heap records and sidecars, by file.
 *
 * The two sides count tuples alike, so that at level remote a difference shows changes
 * that got no sidecar.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/hsearch.h"

#include "common/result.h"
#include "inspect/listing.h"
#include "inspect/reader.h"

enum
{
	COL_RELATION,
	COL_RELTABLESPACE,
	COL_RELDATABASE,
	COL_RELFILENODE,
	COL_HEAP_TUPLES,
	COL_SIDECAR_TUPLES,
	COL_HEAP_BYTES,
	COL_SIDECAR_BYTES,
	COLUMNS
};

typedef struct Counts
{
	int64 tuples;
	int64 bytes;
} Counts;

typedef struct FileCounts
{
	RelFileLocator locator;
	Counts heap;
	Counts sidecar;
} FileCounts;

typedef struct Tally
{
	HTAB *files;
	FileCounts *recent; /* a sidecar mostly follows a record of the same file */
} Tally;

SQL_FUNCTION(remote_wal_relation_overhead);

static FileCounts *
counts_of(Tally *tally, XLogReaderState *record, int block_id)
{
	RelFileLocator locator;
	bool found;

	XLogRecGetBlockTag(record, block_id, &locator, NULL, NULL);
	if (tally->recent && RelFileLocatorEquals(tally->recent->locator, locator))
		return tally->recent;

	tally->recent = hash_search(tally->files, &locator, HASH_ENTER, &found);
	if (!found)
		*tally->recent = (FileCounts){.locator = locator};
	return tally->recent;
}

/* A speculative insertion counts when it is confirmed, and not at all if it is taken back. */
static int
tuples_changed(XLogReaderState *record)
{
	uint8 op = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	const void *data = XLogRecGetData(record);

	if (XLogRecGetRmid(record) == RM_HEAP2_ID)
		return op == XLOG_HEAP2_MULTI_INSERT ? ((const xl_heap_multi_insert *) data)->ntuples : 0;

	switch (op)
	{
		case XLOG_HEAP_INSERT:
			return !(((const xl_heap_insert *) data)->flags & XLH_INSERT_IS_SPECULATIVE);
		case XLOG_HEAP_DELETE:
			return !(((const xl_heap_delete *) data)->flags & XLH_DELETE_IS_SUPER);
		case XLOG_HEAP_CONFIRM:
			return 1;
		case XLOG_HEAP_UPDATE:
		case XLOG_HEAP_HOT_UPDATE:
			return 2;
		default:
			return 0;
	}
}

/* Each block is charged its own data and image, and an equal share of the rest. */
static void
count_sidecar(Tally *tally, XLogReaderState *record)
{
	int nblocks = sidecar_block_count(record);
	int64 rest = MAXALIGN(XLogRecGetTotalLen(record));
	Counts *counts[SIDECAR_MAX_PAGES];

	for (int i = 0; i < nblocks; i++)
	{
		const DecodedBkpBlock *block;
		SidecarDecoder decoder;
		SidecarRun run;
		int64 tuples = 0;
		int64 bytes;

		sidecar_decode_block(&decoder, record, i);
		while (sidecar_decode_next(&decoder, &run))
			tuples += run.op != SIDECAR_LOCK ? run.count : 0;
		listing_check(record, decoder.payload.error);

		block = XLogRecGetBlock(record, i);
		bytes = block->data_len + (block->has_image ? block->bimg_len : 0);
		counts[i] = &counts_of(tally, record, i)->sidecar;
		counts[i]->tuples += tuples;
		counts[i]->bytes += bytes;
		rest -= bytes;
	}
	for (int i = 0; i < nblocks; i++)
		counts[i]->bytes += (rest + i) / nblocks;
}

static void
count_record(XLogReaderState *record, void *tally)
{
	RmgrId rmid = XLogRecGetRmid(record);

	if ((rmid == RM_HEAP_ID || rmid == RM_HEAP2_ID) && XLogRecHasBlockRef(record, 0))
	{
		Counts *counts = &counts_of(tally, record, 0)->heap;

		counts->tuples += tuples_changed(record);
		counts->bytes += MAXALIGN(XLogRecGetTotalLen(record));
	}
	else if (is_sidecar_record(record))
		count_sidecar(tally, record);
}

static void
list_file(const ReturnSetInfo *result, const FileCounts *file)
{
	Oid relid = listing_relation(&file->locator);
	Datum values[COLUMNS] = {
		[COL_RELATION] = ObjectIdGetDatum(relid),
		[COL_RELTABLESPACE] = ObjectIdGetDatum(LocatorTablespace(file->locator)),
		[COL_RELDATABASE] = ObjectIdGetDatum(LocatorDatabase(file->locator)),
		[COL_RELFILENODE] = ObjectIdGetDatum(LocatorNumber(file->locator)),
		[COL_HEAP_TUPLES] = Int64GetDatum(file->heap.tuples),
		[COL_SIDECAR_TUPLES] = Int64GetDatum(file->sidecar.tuples),
		[COL_HEAP_BYTES] = Int64GetDatum(file->heap.bytes),
		[COL_SIDECAR_BYTES] = Int64GetDatum(file->sidecar.bytes),
	};
	bool nulls[COLUMNS] = {[COL_RELATION] = !OidIsValid(relid)};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
remote_wal_relation_overhead(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = result_set(fcinfo, COLUMNS);
	HASHCTL ctl = {.keysize = sizeof(RelFileLocator), .entrysize = sizeof(FileCounts), .hcxt = CurrentMemoryContext};
	Tally tally = {.files = hash_create("remote_wal files", 256, &ctl, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	HASH_SEQ_STATUS scan;
	const FileCounts *file;

	reader_scan(fcinfo, count_record, &tally);

	hash_seq_init(&scan, tally.files);
	while ((file = hash_seq_search(&scan)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		list_file(result, file);
	}
	hash_destroy(tally.files);
	PG_RETURN_VOID();
}
