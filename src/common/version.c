/*-------------------------------------------------------------------------
 *
 * version.c
 *	  Which version of the extension this database has.
 *
 * The version decides which records the database may write, so every writing transaction
 * asks for it, and the answer must be cached.  PostgreSQL 15 sends no invalidation for
 * pg_extension.  But the extension's functions come and go with it, and an upgrade script
 * that allows new records changes at least one.  So we keep the answer until any function
 * changes.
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

/* The cached version holds while these two counts are equal. */
static uint64 invalidations = 1;
static uint64 answered_at;
static ExtensionVersion version;

static void
function_changed(Datum arg, int cacheid, uint32 hashvalue)
{
	invalidations++;
}

/* Return the version that the extension's row in pg_extension stands for. */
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
	return TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data)) ?
			   EXTENSION_UNCOMMITTED :
			   EXTENSION_0_2_0;
}

/*
 * Read the version from pg_extension.  We cannot use get_extension_oid(): from 18 on it reads
 * a cache, whose invalidation can arrive after that of the functions.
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

/* Return this database's version of the extension.  This may read the catalogs. */
ExtensionVersion
extension_version(void)
{
	/*
	 * If an invalidation arrives during the lookup, the next call looks again.  We must not
	 * retry here, because under debug_discard_caches one arrives during every lookup.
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
version_init(void)
{
	CacheRegisterSyscacheCallback(PROCOID, function_changed, (Datum) 0);
}
