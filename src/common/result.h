/*-------------------------------------------------------------------------
 *
 * result.h
 *	  The rows that SQL functions return.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_RESULT_H
#define REMOTE_WAL_COMMON_RESULT_H

#include "access/tupdesc.h"
#include "fmgr.h"
#include "nodes/execnodes.h"

extern TupleDesc result_columns(FunctionCallInfo fcinfo, int oldest, int newest);
extern ReturnSetInfo *result_set(FunctionCallInfo fcinfo, int columns);

#endif
