/*-------------------------------------------------------------------------
 *
 * statement.c
 *	  Where statements begin and end.
 *
 * Sidecars are batched for the length of the outermost statement, and sequence
 * values that were drawn unseen are made durable when a statement ends.  The
 * executor and utility hooks for both are here, so that a statement passes through
 * one set of them and the two parts need not know each other.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "executor/executor.h"
#include "tcop/pquery.h"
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
 * Did the client itself send this statement?
 *
 * Being outermost does not show that.  So are the statements of a deferred
 * trigger, of a function that the planner or a fast-path call runs, and of a
 * trigger in an apply worker, and each of those has a caller that goes on with
 * an older snapshot.  Only the protocol can create the portal without a name.
 */
static bool
sent_by_client(const char *source_text)
{
	return ActivePortal != NULL && ActivePortal->name[0] == '\0' &&
		   ActivePortal->sourceText == source_text;
}

/* Rules turn one statement into several. */
static bool
continues_client_statement(const PlannedStmt *statement)
{
	return unlikely(list_length(ActivePortal->stmts) > 1) &&
		   linitial(ActivePortal->stmts) != statement &&
		   list_member_ptr(ActivePortal->stmts, statement);
}

/* Put this off again with leave(), on errors too. */
static pg_attribute_always_inline void
enter(Frame *frame, const PlannedStmt *statement, const char *source_text, bool begins)
{
	frame->outer = position.frame;
	frame->utility = T_Invalid;
	frame->copy_ahead = false;
	frame->context = error_context_stack;
	frame->query_id = statement->queryId;
	position.frame = frame;
	if (frame->outer)
		return;

	/* The protocol's named portals run directly under its own error context. */
	frame->from_client =
		sent_by_client(source_text) ||
		(ActivePortal && frame->context && frame->context->callback == ParamsErrorCallback);
	if (begins && frame->from_client && !continues_client_statement(statement))
		position.client_statements++;
}

static inline void
leave(const Frame *frame)
{
	position.frame = frame->outer;
}

/*
 * The outermost statement is about to return to its caller.  "finished" says
 * that it will read no more, and "own_executors" how many of the live executors
 * are its own.
 */
static void
outermost_returns(const char *source_text, bool finished, int own_executors)
{
	bool all_done = finished && position.live_executors == own_executors;
	bool from_client = sent_by_client(source_text);

	if (batch_size() > 0)
		batch_end_statement(all_done && from_client);
	if (from_client)
		transaction_go_first();
	sync_end_statement(all_done);
}

/* A plain SELECT does all of its work in ExecutorRun(). */
static inline bool
works_in_finish(const QueryDesc *queryDesc)
{
	return queryDesc->operation != CMD_SELECT || queryDesc->plannedstmt->hasModifyingCTE;
}

/* A rule can turn an INSERT, with its identity defaults, into a SELECT. */
static inline bool
may_fill_identity(const QueryDesc *queryDesc)
{
	return works_in_finish(queryDesc) || !queryDesc->plannedstmt->canSetTag;
}

static void
executor_gone(void *arg)
{
	position.live_executors--;
}

static void
statement_ExecutorStart(QueryDesc *queryDesc, int eflags)
{
	static MemoryContextCallback only_executor;
	MemoryContext context;
	MemoryContextCallback *callback = &only_executor;

	if (may_fill_identity(queryDesc) && !(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		detect_note_writer();
	next_ExecutorStart(queryDesc, eflags);

	/* An executor that fails never reaches ExecutorEnd(); its memory does go. */
	context = queryDesc->estate->es_query_cxt;
	if (position.live_executors > 0)
		callback = MemoryContextAlloc(context, sizeof(MemoryContextCallback));
	callback->func = executor_gone;
	callback->arg = NULL;
	MemoryContextRegisterResetCallback(context, callback);
	position.live_executors++;
}

static void
statement_ExecutorRun(EXECUTOR_RUN_PARAMS)
{
	Frame frame;

	enter(&frame, queryDesc->plannedstmt, queryDesc->sourceText, true);
	PG_TRY();
	{
		next_ExecutorRun(EXECUTOR_RUN_ARGS);
	}
	PG_FINALLY();
	{
		leave(&frame);
	}
	PG_END_TRY();

	if (may_fill_identity(queryDesc))
		sync_after_writer(queryDesc->plannedstmt);
	if (!in_statement() && !works_in_finish(queryDesc))
		outermost_returns(queryDesc->sourceText, count == 0 && ScanDirectionIsForward(direction),
						  1);
}

static pg_noinline void
finish_in_frame(QueryDesc *queryDesc)
{
	Frame frame;

	enter(&frame, queryDesc->plannedstmt, queryDesc->sourceText, false);
	PG_TRY();
	{
		next_ExecutorFinish(queryDesc);
	}
	PG_FINALLY();
	{
		leave(&frame);
	}
	PG_END_TRY();

	/* A writable CTE may have run only now. */
	if (queryDesc->plannedstmt->hasModifyingCTE)
		sync_after_writer(queryDesc->plannedstmt);
	transaction_go_before_foreign_tables(queryDesc->estate);
}

/* Did it write to one table, which has no triggers and is not foreign? */
static inline bool
wrote_plainly(const QueryDesc *queryDesc)
{
	const EState *estate = queryDesc->estate;
	const ResultRelInfo *target;

	if (queryDesc->plannedstmt->hasModifyingCTE ||
		estate->es_tuple_routing_result_relations != NIL ||
		list_length(estate->es_opened_result_relations) != 1)
		return false;
	target = linitial(estate->es_opened_result_relations);
	return target->ri_TrigDesc == NULL && target->ri_FdwRoutine == NULL;
}

static void
statement_ExecutorFinish(QueryDesc *queryDesc)
{
	if (!works_in_finish(queryDesc))
	{
		next_ExecutorFinish(queryDesc);
		return;
	}

	/* Then nothing runs in here, and the frame's cost can be spared. */
	if (wrote_plainly(queryDesc))
		next_ExecutorFinish(queryDesc);
	else
		finish_in_frame(queryDesc);
	if (!in_statement())
		outermost_returns(queryDesc->sourceText, true, 1);
}

static void
statement_ProcessUtility(PlannedStmt *pstmt, const char *queryString, bool readOnlyTree,
						 ProcessUtilityContext context, ParamListInfo params,
						 QueryEnvironment *queryEnv, DestReceiver *dest, QueryCompletion *qc)
{
	Frame frame;
	const Node *copy = IsA(pstmt->utilityStmt, CopyStmt) ? pstmt->utilityStmt : NULL;
	uint64 query_id = command_utility_query_id(pstmt, queryString);

	/* It may wait long for a lock, or need the buffers that we have pinned. */
	batch_flush();
	sync_before_utility(pstmt->utilityStmt);
	schema_before_utility(pstmt->utilityStmt);

	enter(&frame, pstmt, queryString, true);
	frame.utility = nodeTag(pstmt->utilityStmt);
	frame.copy_ahead = copy && ((const CopyStmt *) copy)->is_from;
	frame.query_id = query_id;
	frame.truncates = false;
	PG_TRY();
	{
		next_ProcessUtility(pstmt, queryString, readOnlyTree, context, params, queryEnv, dest, qc);
	}
	PG_FINALLY();
	{
		leave(&frame);
	}
	PG_END_TRY();

	/* Other statements can have ended the transaction, and pstmt with it. */
	if (copy)
		sync_after_copy(copy);
	if (in_statement() || !sent_by_client(queryString))
		transaction_after_nested_utility(frame.utility);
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
