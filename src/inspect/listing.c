/*-------------------------------------------------------------------------
 *
 * listing.c
 *	  What the functions that list records have in common.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "inspect/listing.h"

#include RELFILENUMBER_MAP_HEADER

/* The relation that has this file now, if this database can tell */
Oid
listing_relation(const RelFileLocator *locator)
{
	if (LocatorDatabase(*locator) != MyDatabaseId && OidIsValid(LocatorDatabase(*locator)))
		return InvalidOid;
	return RelidByRelfilenumber(LocatorTablespace(*locator), LocatorNumber(*locator));
}

/* "error" is a decoder's verdict on one of our records. */
void
listing_check(const XLogReaderState *record, const char *error)
{
	if (error)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("%s record at %X/%X is malformed: %s",
							   is_command_record(record) ? "command" : "sidecar",
							   LSN_FORMAT_ARGS(record->ReadRecPtr), error)));
}
