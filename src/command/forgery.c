/*-------------------------------------------------------------------------
 *
 * forgery.c
 *	  Keeping SQL from emitting messages that look like ours.
 *
 * Logical decoding delivers our command and user records as messages with prefixes of our own.
 * Any user may call pg_logical_emit_message() with the same prefix, and a consumer could not tell
 * that message from ours.  A user could thus make a change appear to be somebody else's.  So we
 * replace both forms of that function with wrappers, which refuse our prefixes while
 * remote_wal.log_commands is on.
 *
 * The wrappers go into the server's table of built-in functions once, when the library is loaded.
 * We ignore a failure to write to that table.  A platform that forbids it also forbids installing
 * the heap hooks, and without those log_commands cannot be turned on.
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

/* The text and bytea forms of pg_logical_emit_message(), as they were before we wrapped them */
static PGFunction next_emit_text;
static PGFunction next_emit_bytea;

/*
 * Raise an error if the prefix is ours, and log_commands is on either for the server or for this
 * transaction.  The two can differ, because a transaction keeps the settings of its first write.
 * If the setting has been turned off since, the transaction still writes command records.  If it
 * has been turned on since, the transaction can commit when consumers already trust our prefixes.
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

/*
 * The needs_fmgr_hook.  Unless it returns true for the functions that we wrap, JIT-compiled code
 * calls them by their C names, and bypasses our wrappers.
 */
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
