/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  The settings that say what is written, and their values for this transaction.
 *
 * This file defines remote_wal.level, log_commands, log_users and dry_run, and tells the other
 * parts which values hold for the current transaction.
 *
 * The four cannot be set per session.  Replaying a row lock erases t_cid, so a session that locked
 * rows without writing sidecars would erase the command ids of other sessions.
 *
 * A transaction "freezes" the settings at its first write: it copies them, and keeps the copy
 * until it ends, whatever is reloaded meanwhile.  If log_commands could go off halfway, later
 * changes would seem to belong to the last command announced.  The copy is taken from shared
 * memory, because this backend's own variables may be out of date (see writers.c).  For as long as
 * its frozen settings call for records, the transaction is registered there as a writer.
 *
 * All state here is private to the backend.  Freezing may read pg_extension, so it must not happen
 * under a page lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/once_per_database.h"
#include "common/version.h"
#include "compat.h"
#include "wal/settings.h"

#define UPDATE_HINT                                                                                \
	"When every standby has the new library, run ALTER EXTENSION remote_wal UPDATE there."
#define REFUSAL_DETAIL "The heap's callbacks could not be replaced: %s."

static const struct config_enum_entry level_options[] = {
	{"off", LEVEL_OFF, false},
	{"minimal", LEVEL_MINIMAL, false},
	{"remote", LEVEL_REMOTE, false},
	{NULL, 0, false},
};

static int level_setting;
static bool log_commands_setting;
static bool log_users_setting;
static bool dry_run_setting;

/*
 * The four settings together, as the assign hooks pass them to writers.c.  The hooks cannot use
 * the variables above, because an assign hook runs before its variable is set.
 */
static WalSettings settings;

/* Why the heap hooks could not be installed, or NULL if they were */
static const char *heap_hooks_refusal;

/*
 * What this transaction writes.  frozen_settings and allows_many_pages are valid only while
 * is_frozen is set.
 */
static bool is_frozen;
static WalSettings frozen_settings;
static bool allows_many_pages;

SQL_FUNCTION(remote_wal_check_platform);

/*
 * Turn log_commands off for this transaction, because its database has no extension of
 * 0.2.0 or later.  Until the extension is updated, a standby may still run 0.1.0's
 * library, which stops at a command record.  Say so in the log, once for each database.
 *
 * log_users goes off with it, before we log.  A pending cancel can turn the log line into an
 * error, and a transaction that goes on from a savepoint keeps the settings as we left them.
 */
static void
refuse_commands(ExtensionVersion version)
{
	frozen_settings.log_commands = false;
	frozen_settings.log_users = false;
	if (!wal_settings_write_records(frozen_settings))
		writers_leave();

	if (version == EXTENSION_0_1_0 && once_per_database(ONCE_COMMANDS_REFUSED))
		ereport(LOG,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("\"remote_wal.log_commands\" has no effect in database \"%s\"",
						get_database_name(MyDatabaseId)),
				 errdetail("Its remote_wal extension is at version 0.1.0."), errhint(UPDATE_HINT)));
}

/*
 * Turn log_users off for this transaction, because log_commands is off or the database's extension
 * is older than 0.3.0.  Until the extension is updated, a standby may still run 0.2.0's library,
 * which stops at a user record.  If that is the only reason, say so in the log, once for each
 * database.
 */
static void
refuse_users(ExtensionVersion version)
{
	frozen_settings.log_users = false;
	if (version == EXTENSION_0_2_0 && frozen_settings.log_commands &&
		once_per_database(ONCE_USERS_REFUSED))
		ereport(LOG,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("\"remote_wal.log_users\" has no effect in database \"%s\"",
						get_database_name(MyDatabaseId)),
				 errdetail("Its remote_wal extension is at version 0.2.0."), errhint(UPDATE_HINT)));
}

/*
 * Decide what this transaction writes, and make it a writer if it writes anything.  A
 * database without the extension writes nothing.
 */
static void
freeze_settings(void)
{
	/*
	 * With everything off, skip reading pg_extension, so that a write cannot wait for a lock on
	 * our account.
	 */
	ExtensionVersion version =
		wal_settings_write_records(writers_settings()) ? extension_version() : EXTENSION_ABSENT;

	frozen_settings = version != EXTENSION_ABSENT ? writers_join() : (WalSettings){.word = 0};
	allows_many_pages = version >= EXTENSION_0_2_0;
	is_frozen = true;
	if (frozen_settings.log_commands && version < EXTENSION_0_2_0)
		refuse_commands(version);
	if (frozen_settings.log_users && (!frozen_settings.log_commands || version < EXTENSION_0_3_0))
		refuse_users(version);
}

/*
 * Return this transaction's settings.  The first call in a transaction freezes them and
 * may read the catalogs, so it must not come under a page lock or during an abort.
 */
const WalSettings *
transaction_wal_settings(void)
{
	if (!is_frozen)
		freeze_settings();
	return &frozen_settings;
}

/*
 * Return this transaction's settings if it has frozen them, and otherwise the server's, from
 * shared memory.  This freezes nothing, and is for statements that may turn out to write nothing.
 */
WalSettings
wal_settings_peek(void)
{
	return is_frozen ? frozen_settings : writers_settings();
}

/*
 * Return this transaction's level.  Like transaction_wal_settings(), this may freeze the
 * settings.
 */
SidecarLevel
transaction_sidecar_level(void)
{
	return transaction_wal_settings()->level;
}

/*
 * May a sidecar name several pages?  Only if the database's extension is at 0.2.0 or later.  Until
 * then a standby may run 0.1.0's library, which stops at such a record.  The settings must be
 * frozen already.
 */
bool
transaction_allows_many_pages(void)
{
	Assert(is_frozen);
	return allows_many_pages;
}

/*
 * Stop being a writer, and let the next transaction freeze its own settings.  The caller
 * must have written the transaction's last record.
 */
void
wal_settings_end_transaction(void)
{
	if (is_frozen && wal_settings_write_records(frozen_settings))
		writers_leave();
	is_frozen = false;
}

/* For the check hooks: refuse a value that needs the heap hooks, if those are missing. */
static bool
check_heap_hooks(bool wanted)
{
	if (!wanted || heap_hooks_refusal == NULL)
		return true;

	GUC_check_errcode(ERRCODE_FEATURE_NOT_SUPPORTED);
	GUC_check_errdetail(REFUSAL_DETAIL, heap_hooks_refusal);
	return false;
}

static bool
check_level(int *newval, void **extra, GucSource source)
{
	return check_heap_hooks(*newval != LEVEL_OFF);
}

static bool
check_log_commands(bool *newval, void **extra, GucSource source)
{
	return check_heap_hooks(*newval);
}

/* Each of the four assign hooks updates our copy of the settings, and passes it to writers.c. */
static void
assign_level(int newval, void *extra)
{
	settings.level = newval;
	writers_assign_settings(settings);
}

static void
assign_log_commands(bool newval, void *extra)
{
	settings.log_commands = newval;
	writers_assign_settings(settings);
}

static void
assign_log_users(bool newval, void *extra)
{
	settings.log_users = newval;
	writers_assign_settings(settings);
}

static void
assign_dry_run(bool newval, void *extra)
{
	settings.dry_run = newval;
	writers_assign_settings(settings);
}

/* Warn if the heap hooks could not be installed on this platform. */
static void
warn_if_refused(void)
{
	if (heap_hooks_refusal)
		ereport(WARNING,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("remote_wal cannot write sidecars on this platform"),
				 errdetail(REFUSAL_DETAIL, heap_hooks_refusal),
				 errhint("\"remote_wal.level\" stays \"off\". Commands cannot be logged either, and sequences under \"immediate\" may wait only when their statement ends.")));
}

/* The install script calls this, so that CREATE EXTENSION also warns of missing heap hooks. */
Datum
remote_wal_check_platform(PG_FUNCTION_ARGS)
{
	warn_if_refused();
	PG_RETURN_VOID();
}

/*
 * Define the four settings.  "refusal" is NULL, or the reason why the heap hooks could
 * not be installed.  In that case the level defaults to off, and neither it nor
 * log_commands can be turned on.
 */
void
wal_settings_init(const char *refusal)
{
	heap_hooks_refusal = refusal ? MemoryContextStrdup(TopMemoryContext, refusal) : NULL;
	warn_if_refused();

	level_setting = refusal ? LEVEL_OFF : LEVEL_REMOTE;
	DefineCustomEnumVariable("remote_wal.level", "Sets which row changes get a sidecar record.",
							 "Applies to databases that have the extension.", &level_setting,
							 level_setting, level_options, PGC_SIGHUP, 0, check_level, assign_level,
							 NULL);
	DefineCustomBoolVariable("remote_wal.log_commands",
							 "Logs which command and statement made each row change.",
							 "Applies to databases that have the extension.", &log_commands_setting,
							 false, PGC_SIGHUP, 0, check_log_commands, assign_log_commands, NULL);
	DefineCustomBoolVariable("remote_wal.log_users", "Logs who made each row change.",
							 "Has an effect only with \"remote_wal.log_commands\".",
							 &log_users_setting, false, PGC_SIGHUP, 0, NULL, assign_log_users,
							 NULL);
	DefineCustomBoolVariable("remote_wal.dry_run",
							 "Counts the bytes of sidecar and command records instead of writing them.",
							 NULL, &dry_run_setting, false, PGC_SIGHUP, 0, NULL, assign_dry_run,
							 NULL);
}
