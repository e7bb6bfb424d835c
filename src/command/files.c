/*-------------------------------------------------------------------------
 *
 * files.c
 *	  Logging which table a file belonged to, before the catalogs forget it.
 *
 * A heap record names a file, not a table, and the catalogs know only the file that a table has
 * now.  Once a file has been truncated, dropped or replaced, its heap records could not be traced
 * to a table.  So with remote_wal.log_users, we write a file record at that moment, which names
 * both.  remote_wal.changes() needs those records to say which table's rows were deleted before a
 * rewrite, and who emptied a table.
 *
 * A rewrite, as by VACUUM FULL or ALTER TABLE, copies the rows into a transient table, swaps the
 * files of the two tables, and drops the transient one.  The transient table's relrewrite names
 * the real table.  Two more file records mark where the copying begins and ends, so that changes()
 * does not count the copied rows as inserts.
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

/* Can heap records name this relation's file, and does the file belong to one database? */
static bool
has_logged_rows(Relation rel)
{
	return RELKIND_HAS_TABLE_AM(rel->rd_rel->relkind) && RelationNeedsWAL(rel) &&
		   !rel->rd_rel->relisshared;
}

/*
 * Does this transaction write file records for this relation?  transaction_wal_settings() can wait
 * for a lock on pg_extension, so we call it only if the cheaper tests pass.
 */
static bool
file_is_logged(Relation rel)
{
	return wal_settings_peek().log_users && has_logged_rows(rel) &&
		   transaction_wal_settings()->log_users;
}

/*
 * If file_is_logged(rel), write a record which says that the file of "rel" belongs to "table".
 * The two differ only when "rel" is the transient table of a rewrite.
 */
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

		/*
		 * In a cycle of dependencies, the server can drop a schema before its tables.  The
		 * schema's OID then stands in for its name.
		 */
		utf8_from_server(file.schema, sizeof(file.schema), name ? name : psprintf("%u", schema));
		utf8_from_server(file.table, sizeof(file.table), RelationGetRelationName(table));
	}
	command_insert_record(XLOG_FILE, payload, file_encode(&file, payload));
}

/* Log that a relation is about to be emptied.  The caller has announced the command. */
void
files_before_truncate(Relation rel)
{
	log_file(FILE_TRUNCATED, rel, rel);
}

/* Log that a relation's file is about to be replaced by a copy in another tablespace. */
void
files_before_move(Relation rel)
{
	log_file(FILE_REPLACED, rel, rel);
}

/*
 * Is this the transient table of a rewrite?  That table's TOAST table has relrewrite set too, but
 * does not count.
 *
 * Nor does the temporary table of REFRESH MATERIALIZED VIEW CONCURRENTLY, which has relrewrite set
 * but swaps no files.  If we logged the end of a copy when it is dropped, changes() would take all
 * earlier inserts into the view's file for copies, and leave them out.
 */
static bool
is_transient(Relation rel)
{
	return OidIsValid(rel->rd_rel->relrewrite) && rel->rd_rel->relkind != RELKIND_TOASTVALUE &&
		   rel->rd_rel->relpersistence != RELPERSISTENCE_TEMP;
}

/*
 * If a newly created relation is about to be filled by a rewrite, log that the copying begins.
 * The relation's catalog rows are not visible yet, so we take it from the relation cache.
 */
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
		/*
		 * This is the transient table's TOAST table.  If the rewrite is rolled back, the catalogs
		 * will never show its file, and only this record tells changes() that the file held no
		 * table's rows.
		 */
		log_file(FILE_COPY_BEGINS, rel, rel);
	}
	RelationClose(rel);
}

/*
 * Log that a relation is about to be dropped.  If it is the transient table of a rewrite, the
 * files have been swapped by now.  We then log that its file was the real table's old one, and
 * that the copying into the real table's new file has ended.
 *
 * by_server says that the drop is the server's own, and only such a drop ends a rewrite.  A
 * function that runs during the rewrite can try to drop the transient table too.  The real table
 * then still has its old file, and to log the end of a copy would hide the earlier changes to that
 * file.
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
		/*
		 * Announce the command, so that changes() can say who dropped the table.  A TOAST table
		 * needs no command record, because its drop is not reported.
		 */
		if (rel->rd_rel->relkind != RELKIND_TOASTVALUE)
			command_before_change(rel, GetCurrentCommandId(false));
		log_file(FILE_DROPPED, rel, rel);
	}
	relation_close(rel, NoLock);
}
