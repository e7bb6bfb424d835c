/*-------------------------------------------------------------------------
 *
 * position.h
 *	  Where the backend is in its statements, as statement.c tells it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_POSITION_H
#define REMOTE_WAL_SIDECAR_POSITION_H

#include "nodes/plannodes.h"

/* A statement that is running.  It lives on the stack of the hook that runs it. */
typedef struct Frame
{
	struct Frame *outer;
	const PlannedStmt *statement;
	const ErrorContextCallback *context; /* error_context_stack when it began */
	uint64 query_id;
	bool from_client; /* kept only for the outermost */
	bool truncates;	  /* has a TRUNCATE been announced? */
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

extern Attribution position_attribution(void);

static inline bool
frame_is_utility(const Frame *frame, NodeTag tag)
{
	return frame->statement->utilityStmt && nodeTag(frame->statement->utilityStmt) == tag;
}

static inline bool
in_statement(void)
{
	return position.frame != NULL;
}

#endif
