/*-------------------------------------------------------------------------
 *
 * database_copy.c
 *	  Wide windows in a database that is cloned or moved.
 *
 * CREATE DATABASE and ALTER DATABASE ... SET TABLESPACE copy a whole database's files.  This
 * file keeps them from leaving a wide window, one of more than the server's 32 values, that
 * nobody will end.
 *
 * A clone gets each page's log_cnt without the record behind it, and could hand out that many
 * values again after a crash.  So no page of the template may have a wide window when it is
 * copied.  The list in window_expiry.c does not have them all: a crash empties the list, and
 * can leave a wide log_cnt on a page that a checkpoint wrote.  We cannot read another
 * database's catalogs to find its sequences, so we look at each of its files that is one block
 * long, as a sequence's is.  A log_cnt of up to 32 is copied as it would be without this
 * library.
 *
 * A move to another tablespace changes each file's locator.  The list goes by locator, so it
 * must learn the new ones.
 *
 * For both statements, the object access hook runs under the server's lock on the database,
 * after the server has seen that nobody is connected to it.  So no draw can widen a window
 * meanwhile.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/genam.h"
#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "catalog/pg_tablespace.h"
#include "commands/dbcommands.h"
#include "common/relpath.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "sequence/database_copy.h"
#include "sequence/window_expiry.h"

/* Did the last CREATE DATABASE ask for the strategy file_copy? */
static bool copies_files;

/* Does this CREATE DATABASE name the strategy file_copy? */
static bool
asks_for_file_copy(const CreatedbStmt *statement)
{
	const ListCell *cell;

	foreach(cell, statement->options)
	{
		const DefElem *option = lfirst(cell);

		if (strcmp(option->defname, "strategy") == 0 && option->arg && IsA(option->arg, String))
			return pg_strcasecmp(strVal(option->arg), "file_copy") == 0;
	}
	return false;
}

/*
 * Prepare for a utility statement that may clone or move a database.  The server has not
 * yet checked anything about the statement, not even the user's privileges.
 */
void
database_before_utility(const Node *statement)
{
	if (IsA(statement, CreatedbStmt))
		copies_files = asks_for_file_copy((const CreatedbStmt *) statement);

	/*
	 * A move may take long, and its lock keeps our background worker from ending the
	 * database's windows, so end them now.  We check ownership ourselves, so that only a user
	 * who could move the database can make us do this.
	 */
	if (IsA(statement, AlterDatabaseStmt) && !RecoveryInProgress())
	{
		Oid database = get_database_oid(((const AlterDatabaseStmt *) statement)->dbname, true);

		if (OidIsValid(database) && database_ownercheck(database, GetUserId()))
			expiry_try_end_in_database(database);
	}
}

/* Return the OIDs of all rows in a catalog.  The OID must be its first column. */
static List *
oids_in(Oid catalog)
{
	Relation rel = table_open(catalog, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(rel, 0, NULL);
	List *oids = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
		oids = lappend_oid(oids, *(Oid *) GETSTRUCT(tuple));
	table_endscan(scan);
	table_close(rel, AccessShareLock);
	return oids;
}

/*
 * Return the template of the running CREATE DATABASE, or InvalidOid.  The object access hook
 * is not told the template, so we look for the database that the statement has share-locked.
 */
static Oid
locked_template(void)
{
	List *databases = oids_in(DatabaseRelationId);
	const ListCell *cell;

	foreach(cell, databases)
	{
		LOCKTAG tag;

		SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, lfirst_oid(cell), 0);
		if (HoldsLock(&tag, ShareLock))
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* Is this the main fork of a relation that is not temporary, and is it one block long? */
static bool
is_one_block_file(const char *directory, const char *name)
{
	char path[MAXPGPATH];
	struct stat status;

	if (name[strspn(name, "0123456789")] != '\0')
		return false;
	snprintf(path, sizeof(path), "%s/%s", directory, name);
	return stat(path, &status) == 0 && status.st_size == BLCKSZ;
}

/* End the wide windows on the files that the template has in one tablespace. */
static void
end_windows_in_tablespace(Oid database, Oid tablespace)
{
	char *path = GetDatabasePath(database, tablespace);
	DIR *directory = AllocateDir(path);
	const struct dirent *entry;
	RelFileLocator locator;

	if (directory == NULL && errno == ENOENT)
		return;

	LocatorTablespace(locator) = tablespace;
	LocatorDatabase(locator) = database;

	/* Only log a failure to read the directory, since the clone may not need this tablespace. */
	while ((entry = ReadDirExtended(directory, path, LOG)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (is_one_block_file(path, entry->d_name))
		{
			LocatorNumber(locator) = atooid(entry->d_name);
			expiry_end_template_file(&locator);
		}
	}
	FreeDir(directory);
}

/*
 * End the template's wide windows.  CREATE DATABASE has seen that nobody is connected to
 * the template, and is about to copy it.
 */
static void
before_clone(void)
{
	Oid source = locked_template();
	List *tablespaces;
	const ListCell *cell;

	if (!OidIsValid(source))
		return;
	expiry_end_in_template(source);

	/*
	 * The strategy file_copy needs no search for unlisted windows.  It ends with a checkpoint,
	 * after which the server disregards a copied log_cnt and logs anew.  It also reads no
	 * page, which lets it copy a damaged database, and our search would fail on a damaged
	 * page.
	 */
	if (copies_files)
		return;

	tablespaces = oids_in(TableSpaceRelationId);
	foreach(cell, tablespaces)
	{
		if (lfirst_oid(cell) != GLOBALTABLESPACE_OID)
			end_windows_in_tablespace(source, lfirst_oid(cell));
	}
}

/*
 * Return the database's tablespace as the snapshot sees it, or InvalidOid if it sees no
 * such database.  NULL stands for the catalog snapshot.
 */
static Oid
tablespace_of(Oid database, Snapshot snapshot)
{
	Relation rel = table_open(DatabaseRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	Oid tablespace;

	ScanKeyInit(&key, Anum_pg_database_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	scan = systable_beginscan(rel, DatabaseOidIndexId, true, snapshot, 1, &key);
	tuple = systable_getnext(scan);
	tablespace =
		HeapTupleIsValid(tuple) ? ((Form_pg_database) GETSTRUCT(tuple))->dattablespace : InvalidOid;
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return tablespace;
}

/*
 * If ALTER DATABASE has moved the database, list its windows under the new tablespace.
 * Ending them before the statement is not enough: a move waits for the database's sessions
 * to leave, and they can widen windows until they do.
 */
static void
after_alter(Oid database)
{
	/* Only SnapshotSelf sees the row that ALTER DATABASE has just written. */
	Oid old_tablespace = tablespace_of(database, NULL);
	Oid new_tablespace = tablespace_of(database, SnapshotSelf);

	if (new_tablespace != old_tablespace)
		expiry_follow_move(database, old_tablespace, new_tablespace);
}

/* Handle a call of the object access hook for an object that is a database. */
void
database_object_access(ObjectAccessType access, Oid database)
{
	if (access == OAT_POST_CREATE)
		before_clone();
	else if (access == OAT_POST_ALTER)
		after_alter(database);
}
