/*-------------------------------------------------------------------------
 *
 * role_reasons.c
 *	  Which roles' settings keep draws from being safe.
 *
 * The view remote_wal.safety gives the reasons why a sequence's values could be handed out
 * again after a crash or a failover.  This file finds the reasons that lie in settings.
 *
 * For each role that can log in to this database, we work out the settings that a new session
 * would start with.  They come from the server, from ALTER ROLE and from ALTER DATABASE, in the
 * server's order of precedence.  The caller's own settings play no part.
 *
 * This reads pg_authid once, and looks up each role in pg_db_role_setting.  It takes only
 * AccessShareLock on those catalogs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc_tables.h"
#include "utils/rel.h"

#include "compat.h"
#include "inspect/role_reasons.h"
#include "sequence/server_settings.h"

/* Every row of the view repeats the reasons, so only so many roles are named for each cause. */
#define NAMED_ROLES 10

/* Where a value comes from, in rising order of precedence */
typedef enum Source
{
	FROM_SERVER,
	FROM_ALL_ROLES,
	FROM_DATABASE,
	FROM_ROLE,
} Source;

/* The settings that a session starts with */
typedef struct LoginSettings
{
	DrawSettings settings;
	Source sources[DRAW_SETTINGS];
} LoginSettings;

/* The reasons of one kind that have been found so far */
typedef struct Cause
{
	char *general; /* for the roles that have no setting of their own, or NULL */
	List *by_role; /* for the first NAMED_ROLES roles that have their own */
	int roles;	   /* how many roles have their own */
} Cause;

static const char *const setting_names[DRAW_SETTINGS] = {
	[SETTING_SEQUENCE_SYNC] = "remote_wal.sequence_sync",
	[SETTING_SEQUENCE_COMMIT] = "remote_wal.sequence_commit",
	[SETTING_SYNCHRONOUS_COMMIT] = "synchronous_commit",
};

/*
 * Apply one stored "name=value".  The name and the value are stored as they were typed, so we
 * ignore case.  A value that is not valid is passed over, as it is at login.
 */
static void
apply_item(LoginSettings *login, const char *item, Source source)
{
	char *name;
	char *text;

	ParseLongOption(item, &name, &text);
	for (int i = 0; i < DRAW_SETTINGS && text; i++)
	{
		int value;

		if (pg_strcasecmp(name, setting_names[i]) == 0 &&
			config_enum_lookup_by_name(FindEnumSetting(setting_names[i]), text, &value))
		{
			login->settings.values[i] = value;
			login->sources[i] = source;
		}
	}
	FreeLongOption(name, text);
}

/* Apply the settings that are stored for a database and a role.  InvalidOid stands for all. */
static void
apply_stored(LoginSettings *login, Relation catalog, Oid database, Oid role, Source source)
{
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(role));
	scan = systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true, NULL, 2, keys);
	row = systable_getnext(scan);
	if (HeapTupleIsValid(row))
	{
		bool isnull;
		Datum array =
			fastgetattr(row, Anum_pg_db_role_setting_setconfig, RelationGetDescr(catalog), &isnull);
		Datum *items;
		int count = 0;

		if (!isnull)
			deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &items,
							  NULL, &count);
		for (int i = 0; i < count; i++)
			apply_item(login, TextDatumGetCString(items[i]), source);
	}
	systable_endscan(scan);
}

/* Can this role connect to this database, as far as the catalogs tell? */
static bool
can_log_in(const FormData_pg_authid *role)
{
	return role->rolcanlogin && (role->rolsuper || (role->rolconnlimit != 0 &&
													database_aclcheck(MyDatabaseId, role->oid,
																	  ACL_CONNECT) == ACLCHECK_OK));
}

/* Note that "fact" holds for a role, because of a setting that comes from "source". */
static void
add_reason(Cause *cause, const char *fact, Source source, const FormData_pg_authid *role)
{
	static const char *const places[] = {
		[FROM_SERVER] = "on this server",
		[FROM_ALL_ROLES] = "for all roles",
		[FROM_DATABASE] = "for this database",
	};

	if (source != FROM_ROLE)
	{
		if (cause->general == NULL)
			cause->general = psprintf("%s %s", fact, places[source]);
	}
	else if (++cause->roles <= NAMED_ROLES)
		cause->by_role =
			lappend(cause->by_role, psprintf("%s for role \"%s\"", fact, NameStr(role->rolname)));
}

/* Return the reasons of one kind.  "summary" stands for those of the roles that are not named. */
static List *
list_reasons(const Cause *cause, const char *summary)
{
	List *reasons = cause->by_role;
	int unnamed = cause->roles - NAMED_ROLES;

	if (cause->general)
		reasons = lcons(cause->general, reasons);
	if (unnamed > 0)
		reasons = lappend(reasons, psprintf("%s for %d more %s", summary, unnamed,
											unnamed == 1 ? "role" : "roles"));
	return reasons;
}

/* Note what keeps the draws of a role that starts with these settings from being safe. */
static void
judge_role(const FormData_pg_authid *role, const LoginSettings *login, Cause *unprotected,
		   Cause *local)
{
	const int *values = login->settings.values;
	const Source *sources = login->sources;

	if (values[SETTING_SEQUENCE_SYNC] == SYNC_OFF)
		add_reason(unprotected, "sequence_sync is off", sources[SETTING_SEQUENCE_SYNC], role);

	if (values[SETTING_SEQUENCE_COMMIT] == COMMIT_INHERIT &&
		values[SETTING_SYNCHRONOUS_COMMIT] <= SYNCHRONOUS_COMMIT_LOCAL_FLUSH)
		add_reason(local,
				   values[SETTING_SYNCHRONOUS_COMMIT] == SYNCHRONOUS_COMMIT_OFF ?
					   "synchronous_commit is off and sequence_commit is inherit" :
					   "synchronous_commit is local and sequence_commit is inherit",
				   Max(sources[SETTING_SEQUENCE_COMMIT], sources[SETTING_SYNCHRONOUS_COMMIT]),
				   role);
}

/* Return why the draws of some role that can log in here are not safe from a failover. */
RoleReasons
role_reasons(void)
{
	LoginSettings common = {.settings = server_settings_get()};
	Relation stored = table_open(DbRoleSettingRelationId, AccessShareLock);
	Relation roles = table_open(AuthIdRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(roles, InvalidOid, false, NULL, 0, NULL);
	Cause unprotected = {0};
	Cause local = {0};
	HeapTuple row;

	apply_stored(&common, stored, InvalidOid, InvalidOid, FROM_ALL_ROLES);
	apply_stored(&common, stored, MyDatabaseId, InvalidOid, FROM_DATABASE);
	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		const FormData_pg_authid *role = (Form_pg_authid) GETSTRUCT(row);
		LoginSettings login = common;

		CHECK_FOR_INTERRUPTS();
		if (!can_log_in(role))
			continue;
		apply_stored(&login, stored, InvalidOid, role->oid, FROM_ROLE);
		apply_stored(&login, stored, MyDatabaseId, role->oid, FROM_ROLE);
		judge_role(role, &login, &unprotected, &local);
	}
	systable_endscan(scan);
	table_close(roles, AccessShareLock);
	table_close(stored, AccessShareLock);

	return (RoleReasons){
		.unprotected = list_reasons(&unprotected, "sequence_sync is off"),
		.local = list_reasons(&local, "synchronous_commit does not wait for standbys"),
	};
}
