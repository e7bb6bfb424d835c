/*-------------------------------------------------------------------------
 *
 * files.c
 *	  Naming the tables of files that are about to lose them.
 *
 * A heap record names a file, and the catalogs know only the file that a table has now.  So under
 * log_users, a file record names the table whenever a file is truncated, dropped or replaced.
 * remote_wal.changes() needs those records to say whose rows were deleted before a rewrite, and
 * who emptied a table.
 *
 * A rewrite fills a transient table, swaps the two files, and drops the transient table.  That
 * table's relrewrite names the real one.  Two more records mark where the filling begins and
 * ends, so that the copies are not taken for inserts.
 *
 * This file keeps no state.  The callers hold an exclusive lock on the relation.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "command/announce.h"
#include "command/files.h"
#include "command/insert.h"
#include "common/utf8.h"
#include "compat.h"
#include "wal/file_record.h"
#include "wal/settings.h"

/* Can heap records name this relation's file? */
static bool
has_logged_rows(Relation rel)
{
	return RELKIND_HAS_TABLE_AM(rel->rd_rel->relkind) && RelationNeedsWAL(rel) &&
		   !rel->rd_rel->relisshared;
}

/*
 * Does this transaction write file records for this relation?  Freezing the settings can wait for
 * a lock on pg_extension, so we ask that last.
 */
static bool
file_is_logged(Relation rel)
{
	return wal_settings_peek().log_users && has_logged_rows(rel) &&
		   transaction_wal_settings()->log_users;
}

/* Write a record which says that the file of "rel" belongs to "table", if one is due. */
static void
log_file(FileEvent event, Relation rel, Relation table)
{
	const RelFileLocator *locator = RelationGetLocator(rel);
	uint8 payload[FILE_MAX_PAYLOAD];
	FileRecord file = {
		.event = event,
		.is_internal = table->rd_rel->relkind == RELKIND_TOASTVALUE || IsCatalogRelation(table),
		.tablespace = LocatorTablespace(*locator),
		.database = LocatorDatabase(*locator),
		.file = LocatorNumber(*locator),
		.relid = RelationGetRelid(table),
	};

	if (!file_is_logged(rel))
		return;

	if (!file.is_internal)
	{
		Oid schema = RelationGetNamespace(table);
		const char *name = get_namespace_name(schema);

		/* In a cycle of dependencies, the server can drop a schema before its tables. */
		utf8_from_server(file.schema, sizeof(file.schema), name ? name : psprintf("%u", schema));
		utf8_from_server(file.table, sizeof(file.table), RelationGetRelationName(table));
	}
	command_insert_record(XLOG_FILE, payload, file_encode(&file, payload));
}

/* A relation is about to be emptied.  The caller has announced the command. */
void
files_before_truncate(Relation rel)
{
	log_file(FILE_TRUNCATED, rel, rel);
}

/* A relation's file is about to be copied to another tablespace. */
void
files_before_move(Relation rel)
{
	log_file(FILE_REPLACED, rel, rel);
}

/*
 * Is this the transient table of a rewrite?  Its TOAST table is treated like any other.
 *
 * REFRESH MATERIALIZED VIEW CONCURRENTLY makes a temporary table that looks like one, but swaps no
 * files.  To say that a copy ends there would hide all earlier changes to the view.
 */
static bool
is_transient(Relation rel)
{
	return OidIsValid(rel->rd_rel->relrewrite) && rel->rd_rel->relkind != RELKIND_TOASTVALUE &&
		   rel->rd_rel->relpersistence != RELPERSISTENCE_TEMP;
}

/* A relation has been created.  It is in the relation cache, though not yet in the catalogs. */
void
files_after_create(Oid relid)
{
	Relation rel;

	if (!wal_settings_peek().log_users)
		return;

	rel = RelationIdGetRelation(relid);
	if (!RelationIsValid(rel))
		return;
	if (is_transient(rel))
	{
		Relation table = relation_open(rel->rd_rel->relrewrite, NoLock);

		log_file(FILE_COPY_BEGINS, rel, table);
		relation_close(table, NoLock);
	}
	else if (OidIsValid(rel->rd_rel->relrewrite))
	{
		/* If the rewrite is rolled back, nothing else will say that this file was TOAST's. */
		log_file(FILE_COPY_BEGINS, rel, rel);
	}
	RelationClose(rel);
}

/*
 * A relation is about to be dropped.  If that ends a rewrite, it has the table's old file.
 *
 * Only the server's own drop of a transient table ends a rewrite.  A function that runs during
 * the rewrite can try one too, and a record for that would hide the table's earlier changes.
 */
void
files_before_drop(Oid relid, bool by_server)
{
	Relation rel;

	if (!wal_settings_peek().log_users)
		return;

	rel = relation_open(relid, NoLock);
	if (is_transient(rel))
	{
		Relation table = relation_open(rel->rd_rel->relrewrite, NoLock);

		if (by_server)
		{
			log_file(FILE_REPLACED, rel, table);
			log_file(FILE_COPY_ENDS, table, table);
		}
		relation_close(table, NoLock);
	}
	else if (file_is_logged(rel))
	{
		if (rel->rd_rel->relkind != RELKIND_TOASTVALUE)
			command_before_change(rel, GetCurrentCommandId(false));
		log_file(FILE_DROPPED, rel, rel);
	}
	relation_close(rel, NoLock);
}
