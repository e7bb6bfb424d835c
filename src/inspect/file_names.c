/*-------------------------------------------------------------------------
 *
 * file_names.c
 *	  Which table each file of a range of WAL belongs to.
 *
 * A heap record names a file, but remote_wal.changes() must report a table.  The catalogs
 * identify the files that this database's tables have now.  Any other file is unknown until a
 * file record names its table, and that record comes after the file's changes.  Once a file is
 * identified, it stays so.
 *
 * There is an entry for each file that the range mentions, which lasts as long as the call.  No
 * relation is locked to find its name.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/catalog.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "common/utf8.h"
#include "inspect/file_names.h"
#include "inspect/listing.h"

struct FileNames
{
	MemoryContext context;
	HTAB *files;		 /* of NamedFile */
	HTAB *wanted;		 /* of the OIDs that the caller asked for, or NULL for all tables */
	bool has_partitions; /* did the caller ask for a partitioned table? */
};

/* Begin with no file.  "wanted" is what listing_tables() returned, or NIL for all tables. */
FileNames *
file_names_create(const List *wanted)
{
	FileNames *names = palloc0(sizeof(FileNames));
	HASHCTL options = {.keysize = sizeof(RelFileLocator),
					   .entrysize = sizeof(NamedFile),
					   .hcxt = CurrentMemoryContext};
	const ListCell *cell;

	names->context = CurrentMemoryContext;
	names->files =
		hash_create("remote_wal file names", 64, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	if (wanted == NIL)
		return names;

	options.keysize = options.entrysize = sizeof(Oid);
	names->wanted = hash_create("remote_wal wanted tables", 64, &options,
								HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	foreach(cell, wanted)
		hash_search(names->wanted, &lfirst_oid(cell), HASH_ENTER, NULL);
	names->has_partitions = get_rel_relkind(linitial_oid(wanted)) == RELKIND_PARTITIONED_TABLE;
	return names;
}

/* Mark a file as one whose changes are reported, under this table name. */
static void
list_under(FileNames *names, NamedFile *file, const char *schema, const char *table)
{
	char *name = quote_qualified_identifier(schema, table);
	MemoryContext caller = MemoryContextSwitchTo(names->context);

	file->identity = FILE_IS_LISTED;
	file->name = cstring_to_text(name);
	MemoryContextSwitchTo(caller);
	pfree(name);
}

/* Identify a file as that of a relation in this database.  Do nothing if there is none such. */
static void
identify_by_catalog(FileNames *names, NamedFile *file, Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	const FormData_pg_class *relation;

	if (!HeapTupleIsValid(tuple))
		return;

	relation = (Form_pg_class) GETSTRUCT(tuple);
	if (IsCatalogRelationOid(relid) || relation->relkind == RELKIND_TOASTVALUE ||
		(names->wanted && hash_search(names->wanted, &relid, HASH_FIND, NULL) == NULL))
		file->identity = FILE_IS_OMITTED;
	else
	{
		file->relid = relid;
		list_under(names, file, get_namespace_name(relation->relnamespace),
				   NameStr(relation->relname));
	}
	ReleaseSysCache(tuple);
}

/* Return a file's entry, after asking the catalogs about the file if it is new. */
NamedFile *
file_names_get(FileNames *names, const RelFileLocator *locator)
{
	bool found;
	NamedFile *file = hash_search(names->files, locator, HASH_ENTER, &found);
	Oid relid;

	if (found)
		return file;

	/*
	 * Three kinds of file are omitted without a lookup: those that initdb made and shared ones,
	 * which are catalogs, and another database's if the caller asked for a table here.
	 */
	*file = (NamedFile){.locator = *locator};
	if (LocatorNumber(*locator) < FirstNormalObjectId || !OidIsValid(LocatorDatabase(*locator)) ||
		(names->wanted && LocatorDatabase(*locator) != MyDatabaseId))
		file->identity = FILE_IS_OMITTED;
	else if (OidIsValid(relid = listing_relation(locator)))
		identify_by_catalog(names, file, relid);
	return file;
}

/*
 * The record names a table that is gone.  Could its file have held rows that the caller wants?
 *
 * Any table may have been a partition.  And a file whose number is below its table's OID may have
 * belonged to another table first, because both numbers come from one counter.  That is what
 * pg_repack leaves: it swaps a table's file with that of a new copy, and drops the copy.
 */
static bool
may_be_wanted(const FileNames *names, const FileRecord *record)
{
	return names->wanted == NULL || names->has_partitions || record->file < record->relid;
}

/*
 * Take in a file record, and return the file's entry.  A table that still exists goes by its
 * present name.  One that is gone goes by the name in the record.
 */
NamedFile *
file_names_learn(FileNames *names, const FileRecord *record, XLogRecPtr lsn)
{
	RelFileLocator locator;
	NamedFile *file;

	LocatorTablespace(locator) = record->tablespace;
	LocatorDatabase(locator) = record->database;
	LocatorNumber(locator) = record->file;
	file = file_names_get(names, &locator);

	if (record->event == FILE_COPY_BEGINS)
		file->copied_until = PG_UINT64_MAX;
	else if (record->event == FILE_COPY_ENDS)
		file->copied_until = lsn;

	if (file->identity == FILE_IS_UNKNOWN && !record->is_internal &&
		record->database == MyDatabaseId)
		identify_by_catalog(names, file, record->relid);
	if (file->identity != FILE_IS_UNKNOWN)
		return file;

	if (record->is_internal || !may_be_wanted(names, record))
		file->identity = FILE_IS_OMITTED;
	else
		list_under(names, file, utf8_to_server(record->schema), utf8_to_server(record->table));
	return file;
}
