/*-------------------------------------------------------------------------
 *
 * version.c
 *	  Which version of the extension this database has.
 *
 * PostgreSQL 15 sends no invalidation for pg_extension, and the schema outlives
 * DROP EXTENSION.  The extension's functions do come and go with it, so the
 * answer is kept until some function changes.  Every upgrade script changes one.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/version.h"

static uint64 invalidations = 1;
static uint64 answered_at;
static ExtensionVersion version;

static void
function_changed(Datum arg, int cacheid, uint32 hashvalue)
{
	invalidations++;
}

static ExtensionVersion
version_in_row(Relation catalog, HeapTuple row)
{
	bool isnull;
	Datum name = fastgetattr(row, Anum_pg_extension_extversion, RelationGetDescr(catalog), &isnull);

	if (strcmp(TextDatumGetCString(name), "0.1.0") == 0)
		return EXTENSION_0_1_0;

	/*
	 * The version says which records the standbys can replay.  An update may yet
	 * be rolled back, so it counts from the invalidation that its commit sends.
	 */
	return TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data)) ? EXTENSION_UNCOMMITTED : EXTENSION_0_2_0;
}

/*
 * Not get_extension_oid().  From 18 on that reads a cache, whose invalidation can
 * arrive after that of the functions.
 */
static ExtensionVersion
version_in_catalog(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	ExtensionVersion result = EXTENSION_ABSENT;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("remote_wal"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	row = systable_getnext(scan);
	if (HeapTupleIsValid(row))
		result = version_in_row(catalog, row);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return result;
}

ExtensionVersion
extension_version(void)
{
	/*
	 * If the lookup itself takes in an invalidation, the next call looks again.
	 * This one must not: under debug_discard_caches every lookup does.
	 */
	if (answered_at != invalidations)
	{
		uint64 asked_at = invalidations;

		version = version_in_catalog();
		answered_at = asked_at;
	}
	return version;
}

void
extension_init(void)
{
	CacheRegisterSyscacheCallback(PROCOID, function_changed, (Datum) 0);
}
