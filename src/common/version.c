/*-------------------------------------------------------------------------
 *
 * version.c
 *	  Which version of the extension this database has.
 *
 * PostgreSQL 15 sends no invalidation for pg_extension, and the schema outlives
 * DROP EXTENSION.  The extension's functions do come and go with it, so the
 * answer is kept until some function changes.  Every upgrade script changes one.
 *
 * A database keeps the SQL of the version that it was last updated to, whichever
 * library is installed.  Releases only append columns, so one C function serves
 * them all, by the number of columns that it was declared with.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/version.h"

static uint64 invalidations = 1;
static uint64 answered_at;
static ExtensionVersion version;

static void
function_changed(Datum arg, int cacheid, uint32 hashvalue)
{
	invalidations++;
}

static ExtensionVersion
version_in_row(Relation catalog, HeapTuple row)
{
	bool isnull;
	Datum name = fastgetattr(row, Anum_pg_extension_extversion, RelationGetDescr(catalog), &isnull);

	if (strcmp(TextDatumGetCString(name), "0.1.0") == 0)
		return EXTENSION_0_1_0;

	/*
	 * The version says which records the standbys can replay.  An update may yet
	 * be rolled back, so it counts from the invalidation that its commit sends.
	 */
	return TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data)) ?
			   EXTENSION_UNCOMMITTED :
			   EXTENSION_0_2_0;
}

/*
 * Not get_extension_oid().  From 18 on that reads a cache, whose invalidation can
 * arrive after that of the functions.
 */
static ExtensionVersion
version_in_catalog(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	ExtensionVersion result = EXTENSION_ABSENT;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("remote_wal"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	row = systable_getnext(scan);
	if (HeapTupleIsValid(row))
		result = version_in_row(catalog, row);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return result;
}

ExtensionVersion
extension_version(void)
{
	/*
	 * If the lookup itself takes in an invalidation, the next call looks again.
	 * This one must not: under debug_discard_caches every lookup does.
	 */
	if (answered_at != invalidations)
	{
		uint64 asked_at = invalidations;

		version = version_in_catalog();
		answered_at = asked_at;
	}
	return version;
}

void
version_init(void)
{
	CacheRegisterSyscacheCallback(PROCOID, function_changed, (Datum) 0);
}

/* What result_stream() keeps from one row to the next */
typedef struct Stream
{
	void *state;
	Datum *values;
	bool *nulls;
} Stream;

static void
check_columns(FunctionCallInfo fcinfo, int declared, int oldest, int newest)
{
	if (declared != oldest && declared != newest)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				 errmsg("function %s does not match the remote_wal library",
						get_func_name(fcinfo->flinfo->fn_oid)),
				 errdetail("It is declared with %d columns, and the library returns %d.", declared,
						   newest),
				 errhint("Install a library that is at least as new as the extension in this database.")));
}

/* The row type of a function that returns one row, with either number of columns */
TupleDesc
result_columns(FunctionCallInfo fcinfo, int oldest, int newest)
{
	TupleDesc tupdesc;

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	check_columns(fcinfo, tupdesc->natts, oldest, newest);
	return tupdesc;
}

/* Set up the tuplestore of a function that returns many rows. */
ReturnSetInfo *
result_set(FunctionCallInfo fcinfo, int columns)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	check_columns(fcinfo, result->setDesc->natts, columns, columns);
	return result;
}

static Stream *
begin_stream(FunctionCallInfo fcinfo, const RowSource *source)
{
	Stream *stream = palloc(sizeof(Stream));

	stream->values = palloc(source->columns * sizeof(Datum));
	stream->nulls = palloc(source->columns * sizeof(bool));
	stream->state = source->begin(fcinfo);
	return stream;
}

static inline bool
next_row(Stream *stream, const RowSource *source)
{
	memset(stream->nulls, 0, source->columns * sizeof(bool));
	return source->next(stream->state, stream->values, stream->nulls);
}

/*
 * Be the body of a set-returning function whose rows come from "source".
 *
 * A call in a select list gets one row each time that the executor asks.  For a call in
 * FROM the executor stores all rows before it uses any, so we store them ourselves, which
 * saves a copy of each.
 */
Datum
result_stream(FunctionCallInfo fcinfo, const RowSource *source)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	FuncCallContext *call;
	Stream *stream;

	if (result && IsA(result, ReturnSetInfo) && (result->allowedModes & SFRM_Materialize_Preferred))
	{
		result = result_set(fcinfo, source->columns);
		stream = begin_stream(fcinfo, source);
		while (next_row(stream, source))
			tuplestore_putvalues(result->setResult, result->setDesc, stream->values, stream->nulls);
		PG_RETURN_VOID();
	}

	if (SRF_IS_FIRSTCALL())
	{
		MemoryContext caller;

		call = SRF_FIRSTCALL_INIT();
		caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		call->tuple_desc = BlessTupleDesc(result_columns(fcinfo, source->columns, source->columns));
		call->user_fctx = begin_stream(fcinfo, source);
		MemoryContextSwitchTo(caller);
	}

	call = SRF_PERCALL_SETUP();
	stream = call->user_fctx;
	if (!next_row(stream, source))
		SRF_RETURN_DONE(call);
	SRF_RETURN_NEXT(call, HeapTupleGetDatum(heap_form_tuple(call->tuple_desc, stream->values,
															stream->nulls)));
}
