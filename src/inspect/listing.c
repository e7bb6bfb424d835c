/*-------------------------------------------------------------------------
 *
 * listing.c
 *	  What the functions that list records have in common.
 *
 * The readers name a file's relation, and report a malformed record, in one way.  They
 * lock only a relation that the caller has asked for.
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
 * Raise an error for a kind of relation that cannot have "what" the caller lists.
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

	/* Keep the locks, so that no rewrite comes between finding the files and the range's end. */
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
