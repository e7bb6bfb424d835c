/*-------------------------------------------------------------------------
 *
 * listing.c
 *	  What the functions that list records have in common.
 *
 * The readers name a file's relation, and report a malformed record, in one way.  They
 * take no lock on that relation.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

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
 * Raise an error if a decoder found one of our records malformed.  "error" is the
 * decoder's reason, or NULL if the record is sound.
 */
void
listing_check(const XLogReaderState *record, const char *error)
{
	if (error)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("%s record at %X/%X is malformed: %s",
							   is_command_record(record) ? "command" : "sidecar",
							   LSN_FORMAT_ARGS(record->ReadRecPtr), error)));
}
