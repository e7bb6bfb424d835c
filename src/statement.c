/*-------------------------------------------------------------------------
 *
 * statement.c
 *	  The executor and utility hooks, which tell the parts where statements begin and end.
 *
 * Two parts of the library have work to do when a statement ends.  The sidecar code keeps a
 * batch of pages pinned, which it must release when the outermost statement ends.  The sequence
 * code must make durable the values that were drawn without passing through our wrapper of
 * nextval(), as by an identity column or C code.  The hooks for both are here, so that a
 * statement passes through only one set of hooks and the two parts need not know each other.
 *
 * Each running statement has a frame on the stack in common/statement_stack.c.  The invariant
 * is that every frame pushed is popped again, and that the batch is empty when the outermost
 * statement returns without an error.  After an error, the callbacks in transaction.c empty it.
 * This file takes no locks.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "tcop/utility.h"

#include "command/announce.h"
#include "common/schema.h"
#include "common/statement_stack.h"
#include "compat.h"
#include "sequence/detect.h"
#include "sequence/sync.h"
#include "sidecar/batch.h"
#include "statement.h"
#include "transaction.h"

static ExecutorStart_hook_type next_ExecutorStart;
static ExecutorRun_hook_type next_ExecutorRun;
static ExecutorFinish_hook_type next_ExecutorFinish;
static ProcessUtility_hook_type next_ProcessUtility;

/*
 * Do what is due before the outermost statement returns to its caller.  "finished" says that
 * the statement will read no more rows, and "own_executors" how many of the live executors
 * belong to it.  Any other executor, such as an open cursor's, has an older snapshot, and may
 * yet read the statement's changes with it.
 */
static void
outermost_returns(const char *source_text, bool finished, int own_executors)
{
	bool all_done = finished && statement_stack_live_executors() == own_executors;
	bool returns_to_client = runs_in_unnamed_portal(source_text);

	if (batch_size() > 0)
		batch_end_statement(all_done && returns_to_client);
	if (returns_to_client)
		transaction_go_first();
	sync_end_statement(all_done);
	Assert(batch_size() == 0);
}

/* Can ExecutorFinish() have work to do?  A plain SELECT does all its work in ExecutorRun(). */
static bool
works_in_finish(const QueryDesc *queryDesc)
{
	return queryDesc->operation != CMD_SELECT || queryDesc->plannedstmt->hasModifyingCTE;
}

/*
 * Could the statement draw a value for an identity column?  A SELECT can if a rule made it
 * out of an INSERT, and such a SELECT does not set the command tag.
 */
static bool
may_fill_identity(const QueryDesc *queryDesc)
{
	return works_in_finish(queryDesc) || !queryDesc->plannedstmt->canSetTag;
}

/*
 * The ExecutorStart hook notes a statement that may fill an identity column, since such a draw
 * passes through no wrapper.  It also counts its executor.
 */
static void
statement_ExecutorStart(QueryDesc *queryDesc, int eflags)
{
	if (may_fill_identity(queryDesc) && !(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		detect_note_writing_statement();
	next_ExecutorStart(queryDesc, eflags);
	statement_stack_count_executor(queryDesc->estate->es_query_cxt);
}

/* The ExecutorRun hook runs the plan inside a frame.  A plain SELECT ends here. */
static void
statement_ExecutorRun(EXECUTOR_RUN_PARAMS)
{
	const PlannedStmt *plan = queryDesc->plannedstmt;
	StatementFrame frame;

	statement_stack_push(&frame, plan, queryDesc->sourceText, plan->queryId, true);
	PG_TRY();
	{
		next_ExecutorRun(EXECUTOR_RUN_ARGS);
	}
	PG_FINALLY();
	{
		statement_stack_pop(&frame);
	}
	PG_END_TRY();

	if (may_fill_identity(queryDesc))
		sync_after_writing_statement(plan);
	if (!in_statement() && !works_in_finish(queryDesc))
	{
		bool fetched_all = count == 0 && ScanDirectionIsForward(direction);

		outermost_returns(queryDesc->sourceText, fetched_all, 1);
	}
}

/*
 * The ExecutorFinish hook runs AFTER triggers, and the writable CTEs that nothing has read,
 * inside a frame.  A statement that writes ends here.
 */
static void
statement_ExecutorFinish(QueryDesc *queryDesc)
{
	const PlannedStmt *plan = queryDesc->plannedstmt;
	StatementFrame frame;

	if (!works_in_finish(queryDesc))
	{
		next_ExecutorFinish(queryDesc);
		return;
	}

	statement_stack_push(&frame, plan, queryDesc->sourceText, plan->queryId, false);
	PG_TRY();
	{
		next_ExecutorFinish(queryDesc);
	}
	PG_FINALLY();
	{
		statement_stack_pop(&frame);
	}
	PG_END_TRY();

	if (plan->hasModifyingCTE)
		sync_after_writing_statement(plan);
	transaction_go_before_foreign_tables(queryDesc->estate);
	if (!in_statement())
		outermost_returns(queryDesc->sourceText, true, 1);
}

/*
 * The ProcessUtility hook runs a utility statement inside a frame.  The statement may end the
 * transaction, which frees pstmt, so what is needed afterwards is read first.  COPY never ends
 * the transaction, so its parse tree can still be used afterwards.
 */
static void
statement_ProcessUtility(PlannedStmt *pstmt, const char *queryString, bool readOnlyTree,
						 ProcessUtilityContext context, ParamListInfo params,
						 QueryEnvironment *queryEnv, DestReceiver *dest, QueryCompletion *qc)
{
	Node *statement = pstmt->utilityStmt;
	NodeTag kind = nodeTag(statement);
	uint64 query_id = command_utility_query_id(pstmt, queryString);
	StatementFrame frame;

	/*
	 * Write the batch first, since the statement may wait long for a lock, or drop the buffers
	 * that we have pinned.
	 */
	batch_flush();
	sync_before_utility(statement);
	schema_before_utility(statement);

	statement_stack_push(&frame, pstmt, queryString, query_id, true);
	PG_TRY();
	{
		next_ProcessUtility(pstmt, queryString, readOnlyTree, context, params, queryEnv, dest, qc);
	}
	PG_FINALLY();
	{
		statement_stack_pop(&frame);
	}
	PG_END_TRY();

	if (kind == T_CopyStmt)
		sync_after_copy(statement);
	if (in_statement() || !runs_in_unnamed_portal(queryString))
		transaction_after_nested_utility(kind);
	if (!in_statement())
		outermost_returns(queryString, true, 0);
	else
		sync_end_statement(false);
}

void
statement_init(void)
{
	next_ExecutorStart = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = statement_ExecutorStart;
	next_ExecutorRun = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = statement_ExecutorRun;
	next_ExecutorFinish = ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = statement_ExecutorFinish;
	next_ProcessUtility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = statement_ProcessUtility;
}
