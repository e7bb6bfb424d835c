/*-------------------------------------------------------------------------
 *
 * listing.c
 *	  What the functions that list records have in common.
 *
 * The SQL functions that read the WAL use these helpers to find a file's relation, to resolve
 * their relation argument, and to report a malformed record.  The helpers lock only a relation
 * that the caller has asked for.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "inspect/listing.h"

#include RELFILENUMBER_MAP_HEADER

/*
 * Return the relation that has this file now.  Return InvalidOid if none has, or if the
 * file belongs to another database, whose catalogs we cannot read.
 */
Oid
listing_relation(const RelFileLocator *locator)
{
	if (LocatorDatabase(*locator) != MyDatabaseId && OidIsValid(LocatorDatabase(*locator)))
		return InvalidOid;
	return RelidByRelfilenumber(LocatorTablespace(*locator), LocatorNumber(*locator));
}

/*
 * Return the OID of a relation, and those of its partitions if it has any, and lock them all.
 * Raise an error unless the relation is a table or a materialized view.  "what" names the
 * things that the caller lists, such as "sidecars", for that error's message.
 */
List *
listing_tables(Oid relid, const char *what)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	char relkind;

	if (rel == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));

	relkind = rel->rd_rel->relkind;
	if (relkind != RELKIND_RELATION && relkind != RELKIND_MATVIEW &&
		relkind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("relation \"%s\" cannot have %s", RelationGetRelationName(rel), what),
				 errdetail_relkind_not_supported(relkind),
				 errhint("Name a table or a materialized view.")));

	/*
	 * Keep the lock.  Otherwise a rewrite could give the table a new file after the caller has
	 * looked up its files but before the end of the range is fixed, and the caller would miss
	 * the new file's records.
	 */
	relation_close(rel, NoLock);
	if (relkind == RELKIND_PARTITIONED_TABLE)
		return find_all_inheritors(relid, AccessShareLock, NULL);
	return list_make1_oid(relid);
}

/*
 * Raise an error if a decoder found one of our records malformed.  "error" is the
 * decoder's reason, or NULL if the record is sound.
 */
void
listing_check(const XLogReaderState *record, const char *error)
{
	if (error)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("%s record at %X/%X is malformed: %s", record_kind_name(record),
							   LSN_FORMAT_ARGS(record->ReadRecPtr), error)));
}
