/*-------------------------------------------------------------------------
 *
 * statement_stack.h
 *	  The statements that this backend is running, from the outermost to the innermost.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_STATEMENT_STACK_H
#define REMOTE_WAL_COMMON_STATEMENT_STACK_H

#include "nodes/plannodes.h"

/*
 * One statement that is running.  The frame lives on the C stack of the hook that runs the
 * statement, and its fields are private to statement_stack.c.  It holds no pointer to the
 * statement, because a ROLLBACK in a procedure frees plans that are still running.
 */
typedef struct StatementFrame
{
	struct StatementFrame *outer;
	NodeTag utility;					 /* the kind of utility statement, or T_Invalid */
	const ErrorContextCallback *context; /* error_context_stack when the statement began */
	uint64 query_id;
	bool from_client;		 /* did the client send it?  Set only in the outermost frame. */
	bool truncate_announced; /* has this TRUNCATE had its command record? */
	bool copy_is_starting;	 /* is this a COPY FROM that has not inserted a row yet? */
} StatementFrame;

/*
 * The statement that a change is attributed to.  Work that runs between two of the client's
 * statements, as deferred triggers do, counts as one more outermost statement.
 */
typedef struct Attribution
{
	uint64 client_statement; /* how many statements the client has begun */
	bool between_statements; /* does the change come after that statement, not from it? */
	uint32 depth;			 /* 0 for the client's statement, and 1 more for each nesting */
	uint64 query_id;		 /* of the innermost statement that has a depth of its own */
} Attribution;

/* For the statement hooks */
extern void statement_stack_push(StatementFrame *frame, const PlannedStmt *statement,
								 const char *source_text, uint64 query_id, bool begins);
extern void statement_stack_pop(const StatementFrame *frame);
extern void statement_stack_count_executor(MemoryContext executor_memory);
extern bool runs_in_unnamed_portal(const char *source_text);

/* For the parts that act on a change */
extern bool in_statement(void);
extern NodeTag statement_stack_utility(void);
extern int statement_stack_live_executors(void);
extern Attribution statement_stack_attribution(void);
extern uint64 statement_stack_client_query_id(void);
extern bool same_outermost_statement(const Attribution *a, const Attribution *b);
extern bool statement_stack_truncate_is_unannounced(void);
extern void statement_stack_note_truncate_announced(void);
extern bool statement_stack_copy_is_starting(void);
extern void statement_stack_note_bulk_insert(void);

#endif
