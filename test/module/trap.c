/*-------------------------------------------------------------------------
 *
 * trap.c
 *	  Stops a backend between a heap call and its sidecar, or fails the call.
 *
 * Preloaded before remote_wal, this wraps the heap's callbacks first, and so runs
 * inside remote_wal's wrappers.  After the call that remote_wal_test.pause_after
 * names, the backend waits until advisory lock 1 is free.  The call that
 * remote_wal_test.fail_in names raises an error with a page locked, as the heap does
 * for causes that a test cannot bring about, such as a lack of memory.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "common/overwrite.h"
#include "compat.h"

PG_FUNCTION_INFO_V1(fail_without_pin);
PG_FUNCTION_INFO_V1(hold_last_page);

static TableAmRoutine heap;
static char *pause_after;
static char *fail_in;

/* Pin the relation's last page, and lock it exclusively. */
static Buffer
lock_last_page(Relation rel)
{
	Buffer buffer = ReadBuffer(rel, RelationGetNumberOfBlocks(rel) - 1);

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	return buffer;
}

static void
fail_if_named(const char *call, Relation rel)
{
	if (strcmp(fail_in, call) != 0)
		return;
	lock_last_page(rel);
	elog(ERROR, "failed with a page locked");
}

/* Lock a page under the batch's pin alone, as remote_wal's own code does, and raise an error. */
Datum
fail_without_pin(PG_FUNCTION_ARGS)
{
	ReleaseBuffer(lock_last_page(relation_open(PG_GETARG_OID(0), AccessShareLock)));
	elog(ERROR, "failed with a page locked");
}

static void
wait_for_advisory_lock(void)
{
	DirectFunctionCall1(pg_advisory_lock_shared_int8, Int64GetDatum(1));
	DirectFunctionCall1(pg_advisory_unlock_shared_int8, Int64GetDatum(1));
}

/* Keep a page locked until advisory lock 1 is free. */
Datum
hold_last_page(PG_FUNCTION_ARGS)
{
	Relation rel = relation_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer buffer = lock_last_page(rel);

	wait_for_advisory_lock();
	UnlockReleaseBuffer(buffer);
	relation_close(rel, AccessShareLock);
	PG_RETURN_VOID();
}

static void
trap(const char *call)
{
	if (strcmp(pause_after, call) == 0)
		wait_for_advisory_lock();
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
	fail_if_named("multi_insert", rel);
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

static void
trap_complete(Relation rel, TupleTableSlot *slot, uint32 token, bool succeeded)
{
	fail_if_named("complete_speculative", rel);
	heap.tuple_complete_speculative(rel, slot, token, succeeded);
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

static TM_Result
trap_lock(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot, CommandId cid,
		  LockTupleMode mode, LockWaitPolicy wait_policy, uint8 flags, TM_FailureData *tmfd)
{
	fail_if_named("lock", rel);
	return heap.tuple_lock(rel, tid, snapshot, slot, cid, mode, wait_policy, flags, tmfd);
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
	DefineCustomStringVariable("remote_wal_test.fail_in",
							   "Names the heap call that fails with a page locked.", NULL, &fail_in,
							   "", PGC_USERSET, 0, NULL, NULL, NULL);

	heap = *routine;
	wrapped.tuple_insert = trap_insert;
	wrapped.multi_insert = trap_multi_insert;
	wrapped.tuple_insert_speculative = trap_speculative;
	wrapped.tuple_complete_speculative = trap_complete;
	wrapped.tuple_delete = trap_delete;
	wrapped.tuple_update = trap_update;
	wrapped.tuple_lock = trap_lock;
	refusal = overwrite_constant(routine, &wrapped, sizeof(wrapped));
	if (refusal)
		elog(FATAL, "could not replace the heap's callbacks: %s", refusal);
}
