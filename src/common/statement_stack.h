/*-------------------------------------------------------------------------
 *
 * statement_stack.h
 *	  Where the backend is in its statements, as statement.c tells it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_STATEMENT_STACK_H
#define REMOTE_WAL_COMMON_STATEMENT_STACK_H

#include "nodes/nodes.h"

/* A statement that is running.  It lives on the stack of the hook that runs it. */
typedef struct Frame
{
	struct Frame *outer;
	NodeTag
		utility; /* or T_Invalid.  Not the statement itself, which a procedure's ROLLBACK frees. */
	const ErrorContextCallback *context; /* error_context_stack when it began */
	uint64 query_id;
	bool from_client; /* kept only for the outermost */
	bool truncates;	  /* has a TRUNCATE been announced? */
	bool copy_ahead;  /* a COPY FROM that has not inserted a row yet */
} Frame;

typedef struct Position
{
	Frame *frame;		/* the innermost statement, or NULL */
	int live_executors; /* those that hold a snapshot: also open cursors and bound portals */
	uint64 client_statements;
} Position;

/* What a change is put down to */
typedef struct Attribution
{
	uint64 outermost; /* differs from one outermost statement to the next */
	uint64 query_id;
	uint32 depth;
} Attribution;

extern Position position;

extern Attribution statement_stack_attribution(void);

/* For inserts that come with a bulk insert state, as COPY's own do */
static inline void
statement_stack_note_bulk_insert(void)
{
	if (position.frame)
		position.frame->copy_ahead = false;
}

static inline bool
in_statement(void)
{
	return position.frame != NULL;
}

#endif
