/*-------------------------------------------------------------------------
 *
 * relation_overhead.c
 *	  remote_wal.relation_overhead(): heap records and sidecars, by file.
 *
 * For each relation file in a range of WAL, we add up the tuples and bytes of the server's heap
 * records, and those of our sidecars.  Tuples are counted in the same way for both.  At level
 * "remote" the two counts should therefore agree, and a difference shows changes that got no
 * sidecar.
 *
 * The counts are private to one call, and no relation is locked.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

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
	char status; /* used by simplehash */
	Counts heap;
	Counts sidecar;
} FileCounts;

/* The hash takes in the database, since CREATE DATABASE keeps the template's file numbers. */
#define SH_PREFIX files
#define SH_ELEMENT_TYPE FileCounts
#define SH_KEY_TYPE RelFileLocator
#define SH_KEY locator
#define SH_HASH_KEY(table, key) murmurhash32(hash_combine(LocatorDatabase(key), LocatorNumber(key)))
#define SH_EQUAL(table, a, b) RelFileLocatorEquals(a, b)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

SQL_FUNCTION(remote_wal_relation_overhead);

/*
 * Return the counts of a block's file, which start at zero.  The pointer is valid only
 * until the next call, since the hash table moves its entries.
 */
static FileCounts *
counts_of(files_hash *files, const DecodedBkpBlock *block)
{
	bool found;
	FileCounts *file = files_insert(files, BlockLocator(block), &found);

	if (!found)
		file->heap = file->sidecar = (Counts){0};
	return file;
}

/*
 * Return how many tuples a Heap or Heap2 record changes, counted as sidecars count them.
 * An update changes two.  A speculative insertion counts when it is confirmed, and not at
 * all if it is taken back.
 */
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

/* Return the bytes of a record that belong to one block alone: its data and its image. */
static uint32
own_bytes(const DecodedBkpBlock *block)
{
	return block->data_len + (block->has_image ? block->bimg_len : 0);
}

/*
 * Add a sidecar to the counts of the files that it names.  Each block is charged its own data
 * and image, and an equal share of the rest of the record.  Locked tuples are not counted,
 * because tuples_changed() does not count the heap's lock records either.
 */
static void
count_sidecar(files_hash *files, XLogReaderState *record)
{
	int nblocks = sidecar_block_count(record);
	uint32 rest = MAXALIGN(XLogRecGetTotalLen(record));
	int tuples[SIDECAR_MAX_PAGES];

	for (int i = 0; i < nblocks; i++)
	{
		SidecarDecoder decoder;
		SidecarRun run;
		int count = 0;

		sidecar_decode_block(&decoder, record, i);
		while (sidecar_decode_next(&decoder, &run))
			count += run.op != SIDECAR_LOCK ? run.count : 0;
		listing_check(record, decoder.payload.error);

		tuples[i] = count;
		rest -= own_bytes(XLogRecGetBlock(record, i));
	}
	for (int i = 0; i < nblocks; i++)
	{
		const DecodedBkpBlock *block = XLogRecGetBlock(record, i);
		Counts *counts = &counts_of(files, block)->sidecar;

		counts->tuples += tuples[i];
		counts->bytes += own_bytes(block) + (rest + i) / nblocks;
	}
}

/* Count a heap record or a sidecar, and ignore any other record. */
static void
count_record(XLogReaderState *record, files_hash *files)
{
	RmgrId rmid = XLogRecGetRmid(record);

	if ((rmid == RM_HEAP_ID || rmid == RM_HEAP2_ID) && XLogRecHasBlockRef(record, 0))
	{
		Counts *counts = &counts_of(files, XLogRecGetBlock(record, 0))->heap;

		counts->tuples += tuples_changed(record);
		counts->bytes += MAXALIGN(XLogRecGetTotalLen(record));
	}
	else if (is_sidecar_record(record))
		count_sidecar(files, record);
}

/* Add one file's row to the result. */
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

/* SQL function: return a row for each file that has heap records or sidecars in a range. */
Datum
remote_wal_relation_overhead(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = result_set(fcinfo, COLUMNS);
	files_hash *files = files_create(CurrentMemoryContext, 256, NULL);
	files_iterator iterator;
	const FileCounts *file;
	Reader *reader = reader_begin_call(fcinfo);
	XLogReaderState *record;

	while ((record = reader_next(reader)) != NULL)
		count_record(record, files);
	reader_end(reader);

	files_start_iterate(files, &iterator);
	while ((file = files_iterate(files, &iterator)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		list_file(result, file);
	}
	files_destroy(files);
	PG_RETURN_VOID();
}
