/*-------------------------------------------------------------------------
 *
 * result.h
 *	  Returning rows from SQL functions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_RESULT_H
#define REMOTE_WAL_COMMON_RESULT_H

#include "access/tupdesc.h"
#include "fmgr.h"
#include "nodes/execnodes.h"

/* A function's rows, made one at a time */
typedef struct RowSource
{
	int columns;

	/*
	 * Return the state for next(), allocated in the current memory context.  A query
	 * can stop at any row without notice, so the state must hold nothing but memory.
	 */
	void *(*begin)(FunctionCallInfo fcinfo);

	/*
	 * Fill in the next row, or return false if there is none.  "nulls" starts out all
	 * false.  The current memory context may be reset after each row, or not at all.
	 */
	bool (*next)(void *state, Datum *values, bool *nulls);
} RowSource;

extern Datum result_stream(FunctionCallInfo fcinfo, const RowSource *source);
extern TupleDesc result_columns(FunctionCallInfo fcinfo, int oldest, int newest);
extern ReturnSetInfo *result_set(FunctionCallInfo fcinfo, int columns);

#endif
