/*-------------------------------------------------------------------------
 *
 * trap.c
 *	  Stops a backend between a heap call and its sidecar.
 *
 * Preloaded before remote_wal, this wraps the heap's callbacks first, and so runs
 * inside remote_wal's wrappers.  After the call that remote_wal_test.pause_after
 * names, the backend waits until advisory lock 1 is free.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/tableam.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"

#include "common/overwrite.h"
#include "compat.h"

static TableAmRoutine heap;
static char *pause_after;

static void
trap(const char *call)
{
	if (strcmp(pause_after, call) != 0)
		return;
	DirectFunctionCall1(pg_advisory_lock_shared_int8, Int64GetDatum(1));
	DirectFunctionCall1(pg_advisory_unlock_shared_int8, Int64GetDatum(1));
}

static void
trap_insert(Relation rel, TupleTableSlot *slot, CommandId cid, InsertOptions options,
			struct BulkInsertStateData *bistate)
{
	heap.tuple_insert(rel, slot, cid, options, bistate);
	trap("insert");
}

static void
trap_multi_insert(Relation rel, TupleTableSlot **slots, int nslots, CommandId cid,
				  InsertOptions options, struct BulkInsertStateData *bistate)
{
	heap.multi_insert(rel, slots, nslots, cid, options, bistate);
	trap("multi_insert");
}

static void
trap_speculative(Relation rel, TupleTableSlot *slot, CommandId cid, InsertOptions options,
				 struct BulkInsertStateData *bistate, uint32 token)
{
	heap.tuple_insert_speculative(rel, slot, cid, options, bistate, token);
	trap("speculative");
}

static TM_Result
trap_delete(TUPLE_DELETE_PARAMS)
{
	TM_Result result = heap.tuple_delete(TUPLE_DELETE_ARGS(wait));

	trap("delete");
	return result;
}

static TM_Result
trap_update(TUPLE_UPDATE_PARAMS)
{
	TM_Result result = heap.tuple_update(TUPLE_UPDATE_ARGS);

	trap("update");
	return result;
}

void
_PG_init(void)
{
	const TableAmRoutine *routine = GetHeapamTableAmRoutine();
	TableAmRoutine wrapped = *routine;
	const char *refusal;

	if (!process_shared_preload_libraries_in_progress)
		return;

	DefineCustomStringVariable("remote_wal_test.pause_after",
							   "Names the heap call after which to wait for advisory lock 1.", NULL,
							   &pause_after, "", PGC_USERSET, 0, NULL, NULL, NULL);

	heap = *routine;
	wrapped.tuple_insert = trap_insert;
	wrapped.multi_insert = trap_multi_insert;
	wrapped.tuple_insert_speculative = trap_speculative;
	wrapped.tuple_delete = trap_delete;
	wrapped.tuple_update = trap_update;
	refusal = overwrite_constant(routine, &wrapped, sizeof(wrapped));
	if (refusal)
		elog(FATAL, "could not replace the heap's callbacks: %s", refusal);
}
