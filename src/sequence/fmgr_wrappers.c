/*-------------------------------------------------------------------------
 *
 * fmgr_wrappers.c
 *	  Wrappers around nextval() and the functions that read a sequence.
 *
 * Their entries in the server's table of built-in functions are pointed here, as
 * the heap's callbacks are.  So we see each real call, wherever its expression
 * came from, and change no plan.  The server's own function still does the work
 * and checks the privileges.
 *
 * Where the platform refuses that, we see only which functions are prepared.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "fmgr.h"
#include "utils/fmgroids.h"
#include "utils/fmgrtab.h"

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

static bool wrapped;
static bool lastval_called; /* in this transaction */

static Datum
wrapped_nextval(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Datum value = next_nextval(fcinfo);

	detect_note_draw(relid);
	sync_after_draw(relid);
	return value;
}

/* Noted before the call, which can fail with the lock taken. */
static Datum
read_sequence(PGFunction reader, FunctionCallInfo fcinfo)
{
	if (!holds_drawing_lock(PG_GETARG_OID(0)))
		detect_note_read(PG_GETARG_OID(0));
	return reader(fcinfo);
}

static Datum
wrapped_currval(PG_FUNCTION_ARGS)
{
	return read_sequence(next_currval, fcinfo);
}

static Datum
wrapped_last_value(PG_FUNCTION_ARGS)
{
	return read_sequence(next_last_value, fcinfo);
}

/* This takes a draw's lock in 18.1, and no longer in 18.3. */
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
 * Only its lock shows which sequence this reads.  A second call takes no new one:
 * it reads the same sequence, or one that was drawn from in between.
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

static bool
is_reader(Oid funcid)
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
	else if (!wrapped && is_reader(funcid))
		detect_note_unwrapped_read();
}

/*
 * JIT-compiled code calls a built-in function by its C name, past the table,
 * unless the function needs this hook.  And a trigger's function is prepared
 * without a call of the hook above.
 */
static bool
function_needs_hook(Oid funcid)
{
	if (funcid >= FirstUnpinnedObjectId)
		detect_note_function(funcid, true);
	else if (wrapped && (funcid == F_NEXTVAL || is_reader(funcid)))
		return true;

	return prev_needs_fmgr_hook && prev_needs_fmgr_hook(funcid);
}

static bool
wrap_builtin(Oid funcid, PGFunction wrapper, PGFunction *next)
{
	const FmgrBuiltin *entry = &fmgr_builtins[fmgr_builtin_oid_index[funcid]];

	Assert(entry->foid == funcid);
	*next = entry->func;
	return overwrite_constant(&entry->func, &wrapper, sizeof(wrapper)) == NULL;
}

/* Returns whether the functions are wrapped. */
bool
fmgr_wrappers_init(void)
{
	prev_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = function_needs_hook;

	/* nextval first: a reader's wrapper is sound only if draws are seen. */
	wrapped = wrap_builtin(F_NEXTVAL, wrapped_nextval, &next_nextval) &&
			  wrap_builtin(F_CURRVAL, wrapped_currval, &next_currval) &&
			  wrap_builtin(F_LASTVAL, wrapped_lastval, &next_lastval) &&
			  wrap_builtin(F_PG_SEQUENCE_LAST_VALUE, wrapped_last_value, &next_last_value) &&
			  (!OidIsValid(F_PG_GET_SEQUENCE_DATA) ||
			   wrap_builtin(F_PG_GET_SEQUENCE_DATA, wrapped_get_data, &next_get_data));
	return wrapped;
}
