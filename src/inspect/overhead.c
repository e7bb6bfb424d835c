/*-------------------------------------------------------------------------
 *
 * overhead.c
 *	  remote_wal.overhead(): what a range of WAL takes in four formats.
 *
 * This shows what our records cost, beside the cost of two ways to change the server itself.
 * Two formats are measured: "remote_wal" is the range as written, and "stock" is the range
 * without our records.  The other two are models that add four bytes to stock records:
 * "inline_cid" adds a command id to each record whose replay sets t_cid, and "xid64" widens the
 * XID of every record.
 *
 * All four totals come from one pass over the range.  This file takes no lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/xlogstats.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/tuplestore.h"

#include "common/result.h"
#include "compat.h"
#include "inspect/reader.h"
#include "wal/sidecar_record.h"

/* The size of a command id, and also what a 64-bit XID adds to a 32-bit one */
#define MODEL_BYTES 4
#define DECIMALS 3

enum
{
	FORMAT_STOCK,
	FORMAT_REMOTE_WAL,
	FORMAT_INLINE_CID,
	FORMAT_XID64,
	FORMATS
};

enum
{
	COL_FORMAT,
	COL_RECORDS,
	COL_AVG_RECORD_SIZE,
	COL_AVG_COMBINED_SIZE,
	COL_BYTES,
	COL_OVERHEAD_PERCENTAGE,
	COLUMNS
};

typedef struct Totals
{
	int64 records;
	int64 without_images; /* bytes, not counting page images */
	int64 combined;		  /* bytes, with page images */
	int64 aligned;		  /* bytes, with page images and alignment */
} Totals;

static const char *const format_names[FORMATS] = {
	[FORMAT_STOCK] = "stock",
	[FORMAT_REMOTE_WAL] = "remote_wal",
	[FORMAT_INLINE_CID] = "inline_cid",
	[FORMAT_XID64] = "xid64",
};

SQL_FUNCTION(remote_wal_overhead);

/* Is this a record whose replay sets t_cid? */
static bool
would_carry_cid(XLogReaderState *record)
{
	uint8 op = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;

	if (XLogRecGetRmid(record) == RM_HEAP2_ID)
		return op == XLOG_HEAP2_MULTI_INSERT;
	return XLogRecGetRmid(record) == RM_HEAP_ID &&
		   (op == XLOG_HEAP_INSERT || op == XLOG_HEAP_DELETE || op == XLOG_HEAP_UPDATE ||
			op == XLOG_HEAP_HOT_UPDATE || op == XLOG_HEAP_LOCK);
}

/* Count a record that has "length" bytes of its own and "images" bytes of page images. */
static void
add(Totals *totals, uint32 length, uint32 images)
{
	totals->records++;
	totals->without_images += length;
	totals->combined += length + images;
	totals->aligned += MAXALIGN(length + images);
}

/* Add a record to the totals of each format that would have it. */
static void
count_record(XLogReaderState *record, Totals *totals)
{
	uint32 length;
	uint32 images;

	XLogRecGetLen(record, &length, &images);
	add(&totals[FORMAT_REMOTE_WAL], length, images);
	if (XLogRecGetRmid(record) == REMOTE_WAL_RMGR_ID)
		return;

	add(&totals[FORMAT_STOCK], length, images);
	add(&totals[FORMAT_INLINE_CID], length + (would_carry_cid(record) ? MODEL_BYTES : 0), images);
	add(&totals[FORMAT_XID64], length + MODEL_BYTES, images);
}

/*
 * Divide, and return a numeric with DECIMALS places.  The result is null if the divisor is
 * 0.
 */
static Datum
quotient(int64 dividend, int64 divisor, bool *isnull)
{
	*isnull = divisor == 0;
	if (*isnull)
		return (Datum) 0;

	return DirectFunctionCall2(numeric_round,
							   DirectFunctionCall2(numeric_div,
												   NumericGetDatum(int64_to_numeric(dividend)),
												   NumericGetDatum(int64_to_numeric(divisor))),
							   Int32GetDatum(DECIMALS));
}

/* SQL function: return one row for each format, for the WAL between two LSNs. */
Datum
remote_wal_overhead(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = result_set(fcinfo, COLUMNS);
	Totals totals[FORMATS] = {0};
	const Totals *stock = &totals[FORMAT_STOCK];
	Reader *reader = reader_begin_call(fcinfo);
	XLogReaderState *record;

	while ((record = reader_next(reader)) != NULL)
		count_record(record, totals);
	reader_end(reader);

	for (int format = 0; format < FORMATS; format++)
	{
		const Totals *t = &totals[format];
		Datum values[COLUMNS];
		bool nulls[COLUMNS] = {0};

		values[COL_FORMAT] = CStringGetTextDatum(format_names[format]);
		values[COL_RECORDS] = Int64GetDatum(t->records);
		values[COL_AVG_RECORD_SIZE] =
			quotient(t->without_images, t->records, &nulls[COL_AVG_RECORD_SIZE]);
		values[COL_AVG_COMBINED_SIZE] =
			quotient(t->combined, t->records, &nulls[COL_AVG_COMBINED_SIZE]);
		values[COL_BYTES] = Int64GetDatum(t->aligned);
		values[COL_OVERHEAD_PERCENTAGE] = quotient(100 * (t->aligned - stock->aligned),
												   stock->aligned, &nulls[COL_OVERHEAD_PERCENTAGE]);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	PG_RETURN_VOID();
}
