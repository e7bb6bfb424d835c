/*-------------------------------------------------------------------------
 *
 * statement_stack.c
 *	  Where the backend is in its statements, as statement.c tells it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/statement_stack.h"

Position position;

/*
 * Is this only the way that EXECUTE, EXPLAIN or the like does its work?  A function
 * that it calls would have added an error context.  REFRESH adds one by using SPI.
 */
static bool
is_part_of_outer(const Frame *frame)
{
	return frame->outer->utility != T_Invalid && (frame->context == frame->outer->context ||
												  frame->outer->utility == T_RefreshMatViewStmt);
}

static uint64
query_id_of(const Frame *frame)
{
	/* For these two it is not the inner query that writes. */
	while (frame->outer && is_part_of_outer(frame) &&
		   (frame->query_id == 0 || frame->outer->utility == T_CreateTableAsStmt ||
			frame->outer->utility == T_RefreshMatViewStmt))
		frame = frame->outer;
	return frame->query_id;
}

/*
 * What runs between two statements of the client's, as deferred triggers do, counts
 * as one outermost statement, which is not itself seen.
 */
Attribution
statement_stack_attribution(void)
{
	Attribution result = {.outermost = 2 * position.client_statements + 1};
	const Frame *frame = position.frame;

	if (frame == NULL)
		return result;

	result.query_id = query_id_of(frame);
	for (; frame->outer; frame = frame->outer)
		result.depth += !is_part_of_outer(frame);
	if (frame->from_client)
		result.outermost--;
	else
		result.depth++;
	return result;
}
