/*-------------------------------------------------------------------------
 *
 * unseen.c
 *	  What other libraries do behind the hooks of remote_wal.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "commands/seclabel.h"
#include "commands/sequence.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

PG_FUNCTION_INFO_V1(nextval_from_c);
PG_FUNCTION_INFO_V1(nextval_in_trigger);
PG_FUNCTION_INFO_V1(take_over_copy);
PG_FUNCTION_INFO_V1(run_at_commit);
PG_FUNCTION_INFO_V1(provide_labels);
PG_FUNCTION_INFO_V1(delete_directly);

static ProcessUtility_hook_type next_utility;
static char *sql_at_commit;

Datum
nextval_from_c(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(nextval_internal(PG_GETARG_OID(0), true));
}

Datum
nextval_in_trigger(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;

	DirectFunctionCall1(nextval, CStringGetTextDatum(trigger->tg_trigger->tgargs[0]));
	return PointerGetDatum(trigger->tg_trigtuple);
}

static void
copy_unhooked(PlannedStmt *pstmt, const char *queryString, bool readOnlyTree,
			  ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *queryEnv,
			  DestReceiver *dest, QueryCompletion *qc)
{
	ProcessUtility_hook_type run =
		IsA(pstmt->utilityStmt, CopyStmt) ? standard_ProcessUtility : next_utility;

	run(pstmt, queryString, readOnlyTree, context, params, queryEnv, dest, qc);
}

Datum
take_over_copy(PG_FUNCTION_ARGS)
{
	next_utility = ProcessUtility_hook;
	ProcessUtility_hook = copy_unhooked;
	PG_RETURN_VOID();
}

static void
before_commit(XactEvent event, void *arg)
{
	const char *sql = sql_at_commit;

	sql_at_commit = NULL;
	if (sql == NULL || event != XACT_EVENT_PRE_COMMIT)
		return;

	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_execute(sql, false, 0);
	PopActiveSnapshot();
	SPI_finish();
}

Datum
run_at_commit(PG_FUNCTION_ARGS)
{
	sql_at_commit =
		MemoryContextStrdup(TopTransactionContext, TextDatumGetCString(PG_GETARG_DATUM(0)));
	RegisterXactCallback(before_commit, NULL);
	PG_RETURN_VOID();
}

static void
accept_label(const ObjectAddress *object, const char *label)
{
}

Datum
provide_labels(PG_FUNCTION_ARGS)
{
	register_label_provider("other", accept_label);
	PG_RETURN_VOID();
}

Datum
delete_directly(PG_FUNCTION_ARGS)
{
	Relation rel = table_open(PG_GETARG_OID(0), RowExclusiveLock);

	simple_heap_delete(rel, (ItemPointer) PG_GETARG_POINTER(1));
	table_close(rel, NoLock);
	PG_RETURN_VOID();
}
