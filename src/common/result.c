/*-------------------------------------------------------------------------
 *
 * result.c
 *	  The rows that SQL functions return.
 *
 * A database keeps the SQL of the version that it was last updated to, whichever
 * library is installed.  Releases only append columns, so one C function serves
 * them all, by the number of columns that it was declared with.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/lsyscache.h"

#include "common/result.h"

static void
check_columns(FunctionCallInfo fcinfo, int declared, int oldest, int newest)
{
	if (declared != oldest && declared != newest)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				 errmsg("function %s does not match the remote_wal library",
						get_func_name(fcinfo->flinfo->fn_oid)),
				 errdetail("It is declared with %d columns, and the library returns %d.",
						   declared, newest),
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
