/*-------------------------------------------------------------------------
 *
 * version.h
 *	  Which version of the extension this database has.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_VERSION_H
#define REMOTE_WAL_COMMON_VERSION_H

#include "access/tupdesc.h"
#include "fmgr.h"
#include "nodes/execnodes.h"

/* In the order of their release */
typedef enum ExtensionVersion
{
	EXTENSION_ABSENT,
	EXTENSION_0_1_0,
	EXTENSION_UNCOMMITTED, /* a later version that this transaction installed */
	EXTENSION_0_2_0,	   /* or later */
} ExtensionVersion;

extern void version_init(void);
extern ExtensionVersion extension_version(void);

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
