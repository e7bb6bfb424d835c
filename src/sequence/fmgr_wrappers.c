/*-------------------------------------------------------------------------
 *
 * fmgr_wrappers.c
 *	  Wrappers around nextval() and the functions that read a sequence.
 *
 * The wrappers tell detect.c of each draw and each read as it happens, and let sync.c wait
 * before nextval() returns its value.
 *
 * We point these functions' entries in the server's table of built-in functions at our
 * wrappers.  Every SQL call goes through that table, so we see each one, wherever its
 * expression came from, and change no plan.  A wrapper always calls the function that it
 * replaced, which still does the work and checks the privileges.
 *
 * Where the platform refuses to let us write to the table, we see only which functions are
 * prepared for execution.  We then tell detect.c that nextval() may draw unseen, as C code
 * does, and that a read may have taken any of the locks.
 *
 * The table is written once, at library start-up, and needs no lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "fmgr.h"
#include "utils/fmgroids.h"

#include "common/held_locks.h"
#include "common/overwrite.h"
#include "compat.h"
#include "sequence/detect.h"
#include "sequence/fmgr_wrappers.h"
#include "sequence/sync.h"

static needs_fmgr_hook_type prev_needs_fmgr_hook;

/* The functions as we found them */
static PGFunction next_nextval;
static PGFunction next_currval;
static PGFunction next_lastval;
static PGFunction next_last_value;
static PGFunction next_get_data;

static bool wrapped;		/* are all the wrappers in place? */
static bool lastval_called; /* in this transaction */

/*
 * This is the wrapper of nextval().  Under "immediate" it returns only once the value is
 * durable.
 */
static Datum
wrapped_nextval(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Datum value = next_nextval(fcinfo);

	detect_note_draw(relid);
	sync_after_draw(relid);
	return value;
}

/*
 * Call a function that reads the sequence in its first argument.  If we do not hold the
 * sequence's lock yet, tell detect.c that a read takes it.  That is done before the call,
 * because the call can fail after it has taken the lock.
 */
static Datum
read_sequence(PGFunction function, FunctionCallInfo fcinfo)
{
	if (!holds_drawing_lock(PG_GETARG_OID(0)))
		detect_note_read(PG_GETARG_OID(0));
	return function(fcinfo);
}

/* This is the wrapper of currval(). */
static Datum
wrapped_currval(PG_FUNCTION_ARGS)
{
	return read_sequence(next_currval, fcinfo);
}

/* This is the wrapper of pg_sequence_last_value(), which the view pg_sequences calls. */
static Datum
wrapped_last_value(PG_FUNCTION_ARGS)
{
	return read_sequence(next_last_value, fcinfo);
}

/*
 * This is the wrapper of pg_get_sequence_data().  That function takes the same lock as a draw
 * in PostgreSQL 18.1, and no longer in 18.3, so we note a read only if the lock has appeared.
 */
static Datum
wrapped_get_data(PG_FUNCTION_ARGS)
{
	bool was_locked = holds_drawing_lock(PG_GETARG_OID(0));
	Datum result = next_get_data(fcinfo);

	if (!was_locked && holds_drawing_lock(PG_GETARG_OID(0)))
		detect_note_read(PG_GETARG_OID(0));
	return result;
}

/*
 * This is the wrapper of lastval().  That function has no argument, so we find the
 * sequence by comparing our locks before and after the call.  Only a transaction's first
 * call needs this: a later one reads the same sequence, or one that was drawn from in
 * between, and takes no new lock.
 */
static Datum
wrapped_lastval(PG_FUNCTION_ARGS)
{
	List *before;
	Datum value;
	ListCell *cell;

	if (lastval_called)
		return next_lastval(fcinfo);

	before = locked_for_drawing();
	value = next_lastval(fcinfo);
	lastval_called = true;
	foreach(cell, locked_for_drawing())
	{
		if (!list_member_oid(before, lfirst_oid(cell)))
			detect_note_read(lfirst_oid(cell));
	}
	return value;
}

void
fmgr_wrappers_end_transaction(void)
{
	lastval_called = false;
}

/* Is this a built-in function that can take a draw's lock without drawing? */
static bool
is_read_function(Oid funcid)
{
	return funcid == F_CURRVAL || funcid == F_LASTVAL || funcid == F_PG_SEQUENCE_LAST_VALUE ||
		   funcid == F_PG_GET_SEQUENCE_DATA;
}

/*
 * The server is preparing to call a function.  Note it if it could draw or read a sequence
 * without passing through a wrapper.
 */
void
fmgr_wrappers_note_function(Oid funcid)
{
	if (funcid >= FirstUnpinnedObjectId)
		detect_note_function(funcid, false);
	else if (!wrapped && funcid == F_NEXTVAL)
		detect_note_c_code(true);
	else if (!wrapped && is_read_function(funcid))
		detect_note_unwrapped_read();
}

/*
 * This is our needs_fmgr_hook, which has two jobs.  It answers true for the wrapped
 * functions, since JIT-compiled code would otherwise call them by their C names and miss
 * the wrappers.  And it notes trigger functions, which the server prepares without calling
 * the object access hook.
 */
static bool
function_needs_hook(Oid funcid)
{
	if (funcid >= FirstUnpinnedObjectId)
		detect_note_function(funcid, true);
	else if (wrapped && (funcid == F_NEXTVAL || is_read_function(funcid)))
		return true;

	return prev_needs_fmgr_hook && prev_needs_fmgr_hook(funcid);
}

/* Install the hook and the wrappers, and return whether all wrappers are in place. */
bool
fmgr_wrappers_init(void)
{
	prev_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = function_needs_hook;

	/*
	 * nextval() comes first, and a failure stops the rest.  If reads were noted while
	 * nextval() had no wrapper, a draw that followed a read would be taken for part of that
	 * read.
	 */
	wrapped = overwrite_builtin(F_NEXTVAL, wrapped_nextval, &next_nextval) &&
			  overwrite_builtin(F_CURRVAL, wrapped_currval, &next_currval) &&
			  overwrite_builtin(F_LASTVAL, wrapped_lastval, &next_lastval) &&
			  overwrite_builtin(F_PG_SEQUENCE_LAST_VALUE, wrapped_last_value, &next_last_value) &&
			  (!OidIsValid(F_PG_GET_SEQUENCE_DATA) ||
			   overwrite_builtin(F_PG_GET_SEQUENCE_DATA, wrapped_get_data, &next_get_data));
	return wrapped;
}
