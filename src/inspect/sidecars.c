/*-------------------------------------------------------------------------
 *
 * sidecars.c
 *	  remote_wal.sidecars(): a row for each tuple that a sidecar names.
 *
 * Rows come in WAL order, and are made one at a time as result_stream() asks for them.  If
 * the caller names a relation, we hold AccessShareLock on it and its partitions until the
 * transaction ends.  Otherwise no relation is locked.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_tablespace.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/pg_lsn.h"
#include "utils/rel.h"
#include "utils/xid8.h"

#include "common/result.h"
#include "compat.h"
#include "inspect/listing.h"
#include "inspect/reader.h"
#include "wal/sidecar_record.h"

enum
{
	COL_START_LSN,
	COL_END_LSN,
	COL_XID,
	COL_TOP_XID,
	COL_OPERATION,
	COL_RELATION,
	COL_RELTABLESPACE,
	COL_RELDATABASE,
	COL_RELFILENODE,
	COL_TID,
	COL_COMMAND_ID,
	COL_T_CID,
	COL_COMBO,
	COLUMNS
};

/* A file of the relation that the caller asked for */
typedef struct WantedFile
{
	RelFileLocator locator; /* hash key */
	Oid relid;
} WantedFile;

/*
 * How far a call has got.  A sidecar names blocks, and each block has runs, which are tuples at
 * consecutive offsets that were changed alike.
 */
typedef struct Listing
{
	Reader *reader;
	HTAB *wanted; /* of WantedFile, or NULL for all files */
	Datum op_names[SIDECAR_OPS];

	XLogReaderState *record; /* NULL before the first */
	int block_id;
	RelFileLocator locator;
	BlockNumber block;
	Oid relid;
	SidecarDecoder decoder;
	SidecarRun run;
	int listed;			 /* how many of the run's tuples have been returned */
	ItemPointerData tid; /* the last row points to this */
} Listing;

SQL_FUNCTION(remote_wal_sidecars);

/* Return the files that a relation or its partitions have now, as a hash of WantedFile. */
static HTAB *
files_of(Oid relid)
{
	List *tables = listing_tables(relid, "sidecars");
	HASHCTL options = {.keysize = sizeof(RelFileLocator),
					   .entrysize = sizeof(WantedFile),
					   .hcxt = CurrentMemoryContext};
	HTAB *files = hash_create("remote_wal wanted files", list_length(tables), &options,
							  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	ListCell *cell;

	foreach(cell, tables)
	{
		Oid table = lfirst_oid(cell);
		char relkind = get_rel_relkind(table);
		Oid tablespace = get_rel_tablespace(table);
		RelFileLocator locator;
		WantedFile *file;

		/*
		 * Skip a temporary table.  It has no WAL, and its file's number can be another table's
		 * too.
		 */
		if (!RELKIND_HAS_STORAGE(relkind) || get_rel_persistence(table) == RELPERSISTENCE_TEMP)
			continue;

		LocatorTablespace(locator) = OidIsValid(tablespace) ? tablespace : MyDatabaseTableSpace;
		LocatorDatabase(locator) = tablespace == GLOBALTABLESPACE_OID ? InvalidOid : MyDatabaseId;
		LocatorNumber(locator) =
			DatumGetObjectId(DirectFunctionCall1(pg_relation_filenode, ObjectIdGetDatum(table)));
		file = hash_search(files, &locator, HASH_ENTER, NULL);
		file->relid = table;
	}
	return files;
}

/*
 * Begin a call.  We lock the relation before the reader fixes the end of the range, so that no
 * rewrite can come in between.
 */
static void *
begin_sidecars(FunctionCallInfo fcinfo)
{
	Listing *listing = palloc0(sizeof(Listing));

	if (!PG_ARGISNULL(2))
		listing->wanted = files_of(PG_GETARG_OID(2));
	for (int op = 0; op < SIDECAR_OPS; op++)
		listing->op_names[op] = CStringGetTextDatum(sidecar_op_name(op));
	listing->reader = reader_begin_call(fcinfo);
	return listing;
}

/* Move to the next block that any sidecar names.  Return false at the end of the range. */
static bool
next_block(Listing *listing)
{
	if (listing->record == NULL || ++listing->block_id == sidecar_block_count(listing->record))
	{
		do
		{
			listing->record = reader_next(listing->reader);
			if (listing->record == NULL)
				return false;
		} while (!is_sidecar_record(listing->record));
		listing->block_id = 0;
	}

	sidecar_decode_block(&listing->decoder, listing->record, listing->block_id);
	listing_check(listing->record, listing->decoder.payload.error);
	XLogRecGetBlockTag(listing->record, listing->block_id, &listing->locator, NULL,
					   &listing->block);
	return true;
}

/* Move to the next block of a file that the caller wants, and find its relation. */
static bool
next_wanted_block(Listing *listing)
{
	while (next_block(listing))
	{
		const WantedFile *file;

		if (listing->wanted == NULL)
		{
			listing->relid = listing_relation(&listing->locator);
			return true;
		}
		file = hash_search(listing->wanted, &listing->locator, HASH_FIND, NULL);
		if (file != NULL)
		{
			listing->relid = file->relid;
			return true;
		}
	}
	return false;
}

/* Move to the next run, in this block or a later one. */
static bool
next_run(Listing *listing)
{
	while (listing->record == NULL || !sidecar_decode_next(&listing->decoder, &listing->run))
	{
		if (listing->record != NULL)
			listing_check(listing->record, listing->decoder.payload.error);
		if (!next_wanted_block(listing))
			return false;
	}
	listing->listed = 0;
	return true;
}

/* Make a row of the next tuple.  Return false at the end of the range. */
static bool
next_tuple(void *state, Datum *values, bool *nulls)
{
	Listing *listing = state;
	const SidecarRun *run = &listing->run;

	while (listing->listed == run->count)
	{
		if (!next_run(listing))
			return false;
	}
	ItemPointerSet(&listing->tid, listing->block, run->offset + listing->listed);
	listing->listed++;

	values[COL_START_LSN] = LSNGetDatum(listing->record->ReadRecPtr);
	values[COL_END_LSN] = LSNGetDatum(listing->record->EndRecPtr);
	values[COL_XID] = FullTransactionIdGetDatum(sidecar_run_xid(&listing->decoder, run));
	values[COL_TOP_XID] = FullTransactionIdGetDatum(listing->decoder.top_xid);
	values[COL_OPERATION] = listing->op_names[run->op];
	values[COL_RELATION] = ObjectIdGetDatum(listing->relid);
	nulls[COL_RELATION] = !OidIsValid(listing->relid);
	values[COL_RELTABLESPACE] = ObjectIdGetDatum(LocatorTablespace(listing->locator));
	values[COL_RELDATABASE] = ObjectIdGetDatum(LocatorDatabase(listing->locator));
	values[COL_RELFILENODE] = ObjectIdGetDatum(LocatorNumber(listing->locator));
	values[COL_TID] = PointerGetDatum(&listing->tid);
	values[COL_COMMAND_ID] = Int64GetDatum(run->command_id);
	nulls[COL_COMMAND_ID] = run->op == SIDECAR_LOCK;
	values[COL_T_CID] = Int64GetDatum(run->t_cid);
	values[COL_COMBO] = BoolGetDatum(run->combo);
	return true;
}

/* SQL function: list the tuples that the sidecars between two LSNs name. */
Datum
remote_wal_sidecars(PG_FUNCTION_ARGS)
{
	static const RowSource source = {.columns = COLUMNS,
									 .begin = begin_sidecars,
									 .next = next_tuple};

	return result_stream(fcinfo, &source);
}
