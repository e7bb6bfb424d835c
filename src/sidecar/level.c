/*-------------------------------------------------------------------------
 *
 * level.c
 *	  remote_wal.level, and the level of the current transaction.
 *
 * The setting is cluster-wide on purpose.  Replaying a row lock erases t_cid, so
 * a session that opted out would damage the rows of one that had not.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "common/extension.h"
#include "compat.h"
#include "sidecar/level.h"

#define REFUSAL_DETAIL "The heap's callbacks could not be replaced: %s."

static const struct config_enum_entry level_options[] = {
	{"off", LEVEL_OFF, false},
	{"minimal", LEVEL_MINIMAL, false},
	{"remote", LEVEL_REMOTE, false},
	{NULL, 0, false},
};

static int level_setting;
static const char *capture_refusal;

TransactionLevel transaction_level;

SQL_FUNCTION(remote_wal_check_platform);

void
level_fix(void)
{
	ExtensionVersion version = extension_version();

	transaction_level.level = version != EXTENSION_ABSENT ? horizon_begin_capture() : LEVEL_OFF;
	transaction_level.many_pages = version >= EXTENSION_0_2_0;
	transaction_level.is_fixed = true;
}

void
level_end_transaction(void)
{
	if (transaction_level.is_fixed && transaction_level.level != LEVEL_OFF)
		horizon_end_capture();
	transaction_level.is_fixed = false;
}

static bool
check_level(int *newval, void **extra, GucSource source)
{
	if (*newval == LEVEL_OFF || capture_refusal == NULL)
		return true;

	GUC_check_errcode(ERRCODE_FEATURE_NOT_SUPPORTED);
	GUC_check_errdetail(REFUSAL_DETAIL, capture_refusal);
	return false;
}

static void
assign_level(int newval, void *extra)
{
	horizon_set_level(newval);
}

static void
warn_if_refused(void)
{
	if (capture_refusal)
		ereport(WARNING,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("remote_wal cannot write sidecars on this platform"),
				 errdetail(REFUSAL_DETAIL, capture_refusal),
				 errhint("\"remote_wal.level\" stays \"off\". Sequences and replay are not affected.")));
}

/* Run by the install script, so that CREATE EXTENSION gives the warning too. */
Datum
remote_wal_check_platform(PG_FUNCTION_ARGS)
{
	warn_if_refused();
	PG_RETURN_VOID();
}

/* "refusal" is NULL, or why changes cannot be captured. */
void
level_init(const char *refusal)
{
	capture_refusal = refusal ? MemoryContextStrdup(TopMemoryContext, refusal) : NULL;
	warn_if_refused();

	level_setting = refusal ? LEVEL_OFF : LEVEL_REMOTE;
	DefineCustomEnumVariable("remote_wal.level",
							 "Sets which row changes get a sidecar record.",
							 "Applies to databases that have the extension.",
							 &level_setting, level_setting,
							 level_options, PGC_SIGHUP, 0,
							 check_level, assign_level, NULL);
}
