/*-------------------------------------------------------------------------
 *
 * version.c
 *	  Which version of the extension this database has.
 *
 * A standby with an older library cannot replay newer kinds of record.  So a database writes
 * them only once its extension has been updated to a version that has them.  Every transaction
 * that may write our records asks for the version, so the answer must be cached.  PostgreSQL 15
 * sends no invalidation for pg_extension.  But the extension's functions come and go with it,
 * and an upgrade script that allows new records changes at least one.  So we keep the answer
 * until any function changes.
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
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/version.h"

/*
 * "invalidations" counts changes to functions, and "answered_at" is that count as of the last
 * lookup.  The cached version is valid while the two are equal.
 */
static uint64 invalidations = 1;
static uint64 answered_at;
static ExtensionVersion version;

static void
function_changed(Datum arg, int cacheid, uint32 hashvalue)
{
	invalidations++;
}

/* Return the version that a row of pg_extension names. */
static ExtensionVersion
version_in_row(Relation catalog, HeapTuple row)
{
	bool isnull;
	const char *name = TextDatumGetCString(fastgetattr(row, Anum_pg_extension_extversion,
													   RelationGetDescr(catalog), &isnull));

	if (strcmp(name, "0.1.0") == 0)
		return EXTENSION_0_1_0;
	return strcmp(name, "0.2.0") == 0 ? EXTENSION_0_2_0 : EXTENSION_0_3_0;
}

/*
 * Begin a scan for the extension's row, with the catalog snapshot if "snapshot" is NULL.  We
 * cannot use get_extension_oid(): from 18 on it reads a cache, whose invalidation can arrive
 * after that of the functions.
 */
static SysScanDesc
scan_for_extension(Relation catalog, Snapshot snapshot)
{
	ScanKeyData key;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("remote_wal"));
	return systable_beginscan(catalog, ExtensionNameIndexId, true, snapshot, 1, &key);
}

static bool
is_inserted_by_us(HeapTuple row)
{
	return TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data));
}

/*
 * Return the version that this transaction has replaced, or EXTENSION_ABSENT.  A snapshot of the
 * transaction's first command sees none of the transaction's own changes.
 */
static ExtensionVersion
replaced_version(Relation catalog)
{
	SysScanDesc scan;
	HeapTuple row;
	ExtensionVersion result;

	PushCopiedSnapshot(GetCatalogSnapshot(ExtensionRelationId));
	GetActiveSnapshot()->curcid = FirstCommandId;
	scan = scan_for_extension(catalog, GetActiveSnapshot());
	row = systable_getnext(scan);
	result = row ? version_in_row(catalog, row) : EXTENSION_ABSENT;
	systable_endscan(scan);
	PopActiveSnapshot();
	return result;
}

/*
 * Read the version from pg_extension.  If this transaction has created or updated the
 * extension, that may yet be rolled back.  With "committed", the result is then limited to the
 * version that was replaced, or to EXTENSION_UNCOMMITTED if that was 0.1.0 or none.
 */
static ExtensionVersion
version_in_catalog(bool committed)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	SysScanDesc scan = scan_for_extension(catalog, NULL);
	HeapTuple row = systable_getnext(scan);
	ExtensionVersion result = row ? version_in_row(catalog, row) : EXTENSION_ABSENT;

	if (committed && result > EXTENSION_0_1_0 && is_inserted_by_us(row))
	{
		ExtensionVersion before = replaced_version(catalog);

		result = Min(result, Max(before, EXTENSION_UNCOMMITTED));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return result;
}

/* Return the version that this transaction sees, which it may have installed itself. */
ExtensionVersion
extension_visible_version(void)
{
	return version_in_catalog(false);
}

/*
 * Return the version that says which records this database's standbys can replay.  An ALTER
 * EXTENSION UPDATE takes effect here when we get the invalidation that its commit sends.  This
 * may read the catalogs.
 */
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

		version = version_in_catalog(true);
		answered_at = asked_at;
	}
	return version;
}

void
version_init(void)
{
	CacheRegisterSyscacheCallback(PROCOID, function_changed, (Datum) 0);
}
