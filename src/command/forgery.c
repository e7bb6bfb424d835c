/*-------------------------------------------------------------------------
 *
 * forgery.c
 *	  Keeping SQL from emitting messages that look like ours.
 *
 * Any user may call pg_logical_emit_message(), and a consumer cannot tell its messages from ours.
 * A user could so put a change under another's name.  While commands are logged, our wrappers
 * of that function refuse our prefixes.
 *
 * The wrappers go into the table of built-in functions once, at library start-up.  A platform
 * that refuses that also refuses the heap hooks, and then commands cannot be logged.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "command/forgery.h"
#include "common/overwrite.h"
#include "compat.h"
#include "wal/decode.h"
#include "wal/settings.h"

static needs_fmgr_hook_type prev_needs_fmgr_hook;

/* The functions as we found them */
static PGFunction next_emit_text;
static PGFunction next_emit_bytea;

/*
 * Raise an error if the prefix is ours, and commands are logged.  A transaction goes on logging
 * them after the setting is turned off, and may have started to write before it was turned on.
 */
static void
check_prefix(FunctionCallInfo fcinfo)
{
	char *prefix;

	if (!writers_settings().log_commands && !wal_settings_peek().log_commands)
		return;

	prefix = text_to_cstring(PG_GETARG_TEXT_PP(1));
	if (strcmp(prefix, COMMAND_PREFIX) == 0 || strcmp(prefix, USER_PREFIX) == 0)
		ereport(ERROR,
				(errcode(ERRCODE_RESERVED_NAME),
				 errmsg("message prefix \"%s\" is reserved", prefix),
				 errdetail("While \"remote_wal.log_commands\" is on, only remote_wal sends messages with this prefix."),
				 errhint("Use another prefix.")));
	pfree(prefix);
}

static Datum
wrapped_emit_text(PG_FUNCTION_ARGS)
{
	check_prefix(fcinfo);
	return next_emit_text(fcinfo);
}

static Datum
wrapped_emit_bytea(PG_FUNCTION_ARGS)
{
	check_prefix(fcinfo);
	return next_emit_bytea(fcinfo);
}

/* Without this answer, JIT-compiled code would call the functions by their C names. */
static bool
function_needs_hook(Oid funcid)
{
	return funcid == F_EMIT_TEXT_MESSAGE || funcid == F_EMIT_BYTEA_MESSAGE ||
		   (prev_needs_fmgr_hook && prev_needs_fmgr_hook(funcid));
}

void
forgery_init(void)
{
	prev_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = function_needs_hook;
	(void) overwrite_builtin(F_EMIT_TEXT_MESSAGE, wrapped_emit_text, &next_emit_text);
	(void) overwrite_builtin(F_EMIT_BYTEA_MESSAGE, wrapped_emit_bytea, &next_emit_bytea);
}
