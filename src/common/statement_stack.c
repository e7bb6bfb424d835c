/*-------------------------------------------------------------------------
 *
 * statement_stack.c
 *	  The statements that this backend is running, from the outermost to the innermost.
 *
 * The hooks in statement.c push a frame when a statement starts to run, and pop it when the
 * statement returns or fails.  The rest of the library asks the stack two things.  The sidecar
 * code keeps pages pinned only inside a statement, where one of those hooks is sure to release
 * them.  The code that writes command records needs to know which statement a change belongs
 * to.
 *
 * All state is local to the backend, so there is no locking.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/params.h"
#include "tcop/pquery.h"

#include "common/statement_stack.h"

static StatementFrame *innermost;

/*
 * How many executors exist, each of which holds a snapshot.  Those of open cursors and of bound
 * portals count too.
 */
static int live_executors;

/* How many statements the client has begun in this connection */
static uint64 client_statements;

/*
 * Is this the statement of the unnamed portal?  Only the protocol can create that portal, so
 * the client sent the statement, and gets control back when it ends.
 *
 * Being the outermost statement does not show that.  The statements of a deferred trigger, of a
 * function that the planner or a fast-path call runs, and of a trigger in an apply worker are
 * outermost too.  Each of those has a caller that goes on with an older snapshot.
 */
bool
runs_in_unnamed_portal(const char *source_text)
{
	return ActivePortal != NULL && ActivePortal->name[0] == '\0' &&
		   ActivePortal->sourceText == source_text;
}

/*
 * Is the client executing a portal that it has named?  We tell by the innermost error context,
 * which is then the one that the protocol's Execute message sets up.
 */
static bool
runs_in_named_portal(void)
{
	return ActivePortal != NULL && error_context_stack != NULL &&
		   error_context_stack->callback == ParamsErrorCallback;
}

/* Rules can turn the client's statement into several.  Is this one of them, but not the first? */
static bool
continues_client_statement(const PlannedStmt *statement)
{
	return list_length(ActivePortal->stmts) > 1 && linitial(ActivePortal->stmts) != statement &&
		   list_member_ptr(ActivePortal->stmts, statement);
}

/*
 * Put a statement on the stack.  The caller must pop it, after an error too.  "begins" is
 * false when the statement has run before and only finishes now.
 */
void
statement_stack_push(StatementFrame *frame, const PlannedStmt *statement, const char *source_text,
					 uint64 query_id, bool begins)
{
	const Node *utility = statement->utilityStmt;

	*frame = (StatementFrame){
		.outer = innermost,
		.utility = utility ? nodeTag(utility) : T_Invalid,
		.context = error_context_stack,
		.query_id = query_id,
		.copy_is_starting =
			utility && IsA(utility, CopyStmt) && ((const CopyStmt *) utility)->is_from,
	};
	innermost = frame;
	if (frame->outer)
		return;

	frame->from_client = runs_in_unnamed_portal(source_text) || runs_in_named_portal();
	if (begins && frame->from_client && !continues_client_statement(statement))
		client_statements++;
}

void
statement_stack_pop(const StatementFrame *frame)
{
	Assert(innermost == frame);
	innermost = frame->outer;
}

/*
 * Is a statement running inside one of the hooks in statement.c?  If so, the caller can leave
 * work for that hook to do when the statement ends.
 */
bool
in_statement(void)
{
	return innermost != NULL;
}

/* Return the kind of the innermost statement if it is a utility statement, or else T_Invalid. */
NodeTag
statement_stack_utility(void)
{
	return innermost ? innermost->utility : T_Invalid;
}

static void
executor_gone(void *arg)
{
	live_executors--;
}

/*
 * Count an executor for as long as its memory exists.  An executor that fails never reaches
 * ExecutorEnd(), but its memory is freed in any case.
 */
void
statement_stack_count_executor(MemoryContext executor_memory)
{
	MemoryContextCallback *callback =
		MemoryContextAlloc(executor_memory, sizeof(MemoryContextCallback));

	callback->func = executor_gone;
	callback->arg = NULL;
	MemoryContextRegisterResetCallback(executor_memory, callback);
	live_executors++;
}

int
statement_stack_live_executors(void)
{
	return live_executors;
}

/*
 * Is this frame only the way in which a utility statement, such as EXECUTE or EXPLAIN, does its
 * work?  We tell by the error context, since a function that the utility statement called would
 * have added one.  REFRESH MATERIALIZED VIEW is an exception, because it runs its own queries
 * through SPI, which adds one too.
 */
static bool
is_part_of_outer(const StatementFrame *frame)
{
	return frame->outer->utility != T_Invalid && (frame->context == frame->outer->context ||
												  frame->outer->utility == T_RefreshMatViewStmt);
}

/*
 * Return the query id to report for a frame's changes.  A frame without one takes that of the
 * utility statement that it is part of.  So does the query of CREATE TABLE AS or REFRESH,
 * which only reads: it is the utility statement that writes.
 */
static uint64
query_id_of(const StatementFrame *frame)
{
	while (frame->outer && is_part_of_outer(frame) &&
		   (frame->query_id == 0 || frame->outer->utility == T_CreateTableAsStmt ||
			frame->outer->utility == T_RefreshMatViewStmt))
		frame = frame->outer;
	return frame->query_id;
}

/* Return the statement that a change belongs to if it is made now. */
Attribution
statement_stack_attribution(void)
{
	Attribution result = {.client_statement = client_statements, .between_statements = true};
	const StatementFrame *frame = innermost;

	if (frame == NULL)
		return result;

	result.query_id = query_id_of(frame);
	for (; frame->outer; frame = frame->outer)
		result.depth += !is_part_of_outer(frame);

	/*
	 * If the client did not send the outermost statement, something that has no frame ran it,
	 * such as a deferred trigger.  Count that as a level, so that depth 0 is only the client's.
	 */
	result.between_statements = !frame->from_client;
	result.depth += !frame->from_client;
	return result;
}

/*
 * Return the query id that a change at depth 0 of the running statement would have, or 0 if
 * the client did not send that statement.
 */
uint64
statement_stack_client_query_id(void)
{
	const StatementFrame *at_depth_0 = innermost;
	const StatementFrame *frame = innermost;

	if (frame == NULL)
		return 0;
	for (; frame->outer; frame = frame->outer)
	{
		if (!is_part_of_outer(frame))
			at_depth_0 = frame->outer;
	}
	return frame->from_client ? query_id_of(at_depth_0) : 0;
}

/* Do two changes belong to the same outermost statement, as Attribution counts them? */
bool
same_outermost_statement(const Attribution *a, const Attribution *b)
{
	return a->client_statement == b->client_statement &&
		   a->between_statements == b->between_statements;
}

/* Is the innermost statement a TRUNCATE that has had no command record yet? */
bool
statement_stack_truncate_is_unannounced(void)
{
	return innermost && innermost->utility == T_TruncateStmt && !innermost->truncate_announced;
}

/* Note that the innermost statement, a TRUNCATE, has had its command record. */
void
statement_stack_note_truncate_announced(void)
{
	innermost->truncate_announced = true;
}

/* Is any running statement a COPY FROM that has not inserted a row yet? */
bool
statement_stack_copy_is_starting(void)
{
	for (const StatementFrame *frame = innermost; frame; frame = frame->outer)
	{
		if (frame->copy_is_starting)
			return true;
	}
	return false;
}

/*
 * Note an insert that has a bulk insert state, which is how COPY inserts its own rows.  If the
 * innermost statement is a COPY FROM, it has now inserted one.
 */
void
statement_stack_note_bulk_insert(void)
{
	if (innermost)
		innermost->copy_is_starting = false;
}
