/*-------------------------------------------------------------------------
 *
 * result.c
 *	  Returning rows from SQL functions, for every version of the extension.
 *
 * A database keeps the SQL of the version that it was last updated to, whichever library
 * is installed.  Releases only append columns, so one C function can serve all versions
 * by looking at the number of columns that it was declared with.  A number that no release
 * had is an error, since the function would otherwise fill the wrong columns.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "common/result.h"

/* What result_stream() keeps from one row to the next */
typedef struct Stream
{
	void *state;
	Datum *values;
	bool *nulls;
} Stream;

/* Raise an error unless the function was declared with "oldest" or "newest" columns. */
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

/*
 * Return the row type of a function that returns one row.  "oldest" is the number of columns
 * that it had in its first release, and "newest" the number that it has now.  It may be
 * declared with either.
 */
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
