/*-------------------------------------------------------------------------
 *
 * sidecars.c
 *	  remote_wal.sidecars(): a row for each tuple that a sidecar names.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/rel.h"
#include "utils/xid8.h"

#include "common/result.h"
#include "compat.h"
#include "inspect/listing.h"
#include "inspect/reader.h"
#include "sidecar/record.h"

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

typedef struct Listing
{
	ReturnSetInfo *result;
	List *wanted; /* relation OIDs, or NIL for all */
	Datum op_names[SIDECAR_OPS];
} Listing;

SQL_FUNCTION(remote_wal_sidecars);

/* The relation itself, or a partitioned table's partitions */
static List *
tables_of(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	char relkind;

	if (rel == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_TABLE),
				 errmsg("relation with OID %u does not exist", relid)));

	relkind = rel->rd_rel->relkind;
	if (relkind != RELKIND_RELATION && relkind != RELKIND_MATVIEW &&
		relkind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("relation \"%s\" cannot have sidecars", RelationGetRelationName(rel)),
				 errdetail_relkind_not_supported(relkind),
				 errhint("Name a table or a materialized view.")));

	/* Keep the locks: a rewrite would hide the rest of the relation's rows. */
	relation_close(rel, NoLock);
	if (relkind == RELKIND_PARTITIONED_TABLE)
		return find_all_inheritors(relid, AccessShareLock, NULL);
	return list_make1_oid(relid);
}

static void
list_block(XLogReaderState *record, int block_id, const Listing *listing)
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};
	SidecarDecoder decoder;
	SidecarRun run;
	RelFileLocator locator;
	BlockNumber block;
	ItemPointerData tid;
	Oid relid;

	sidecar_decode_block(&decoder, record, block_id);
	listing_check(record, decoder.payload.error);

	XLogRecGetBlockTag(record, block_id, &locator, NULL, &block);
	relid = listing_relation(&locator);
	if (listing->wanted != NIL && !list_member_oid(listing->wanted, relid))
		return;

	values[COL_START_LSN] = LSNGetDatum(record->ReadRecPtr);
	values[COL_END_LSN] = LSNGetDatum(record->EndRecPtr);
	values[COL_TOP_XID] = FullTransactionIdGetDatum(decoder.top_xid);
	values[COL_RELATION] = ObjectIdGetDatum(relid);
	nulls[COL_RELATION] = !OidIsValid(relid);
	values[COL_RELTABLESPACE] = ObjectIdGetDatum(LocatorTablespace(locator));
	values[COL_RELDATABASE] = ObjectIdGetDatum(LocatorDatabase(locator));
	values[COL_RELFILENODE] = ObjectIdGetDatum(LocatorNumber(locator));
	values[COL_TID] = PointerGetDatum(&tid);

	while (sidecar_decode_next(&decoder, &run))
	{
		values[COL_XID] = FullTransactionIdGetDatum(sidecar_run_xid(&decoder, &run));
		values[COL_OPERATION] = listing->op_names[run.op];
		values[COL_COMMAND_ID] = Int64GetDatum(run.command_id);
		nulls[COL_COMMAND_ID] = run.op == SIDECAR_LOCK;
		values[COL_T_CID] = Int64GetDatum(run.t_cid);
		values[COL_COMBO] = BoolGetDatum(run.combo);

		for (int i = 0; i < run.count; i++)
		{
			ItemPointerSet(&tid, block, run.offset + i);
			tuplestore_putvalues(listing->result->setResult, listing->result->setDesc,
								 values, nulls);
		}
	}
	listing_check(record, decoder.payload.error);
}

static void
list_record(XLogReaderState *record, void *listing)
{
	if (!is_sidecar_record(record))
		return;

	for (int block_id = 0; block_id < sidecar_block_count(record); block_id++)
		list_block(record, block_id, listing);
}

Datum
remote_wal_sidecars(PG_FUNCTION_ARGS)
{
	Listing listing = {.result = result_set(fcinfo, COLUMNS)};

	if (!PG_ARGISNULL(2))
		listing.wanted = tables_of(PG_GETARG_OID(2));
	for (int op = 0; op < SIDECAR_OPS; op++)
		listing.op_names[op] = CStringGetTextDatum(sidecar_op_name(op));

	reader_scan(fcinfo, list_record, &listing);
	PG_RETURN_VOID();
}
