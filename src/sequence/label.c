/*-------------------------------------------------------------------------
 *
 * label.c
 *	  SECURITY LABEL FOR remote_wal: a policy for one sequence.
 *
 * Few databases have labels, so a connection finds out once whether its own does.
 * The server sends no invalidation for a label; we send one for pg_seclabel itself.
 * Setting a label excludes draws until it commits, so whoever draws next takes that
 * invalidation in with the sequence's lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_seclabel.h"
#include "commands/seclabel.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"

#include "compat.h"
#include "sequence/label.h"

#define PROVIDER "remote_wal"

typedef struct CachedLabel
{
	Oid relid;
	Label label;
} CachedLabel;

bool labels_known_absent;

/* What was read is kept only if no invalidation came in while it was read. */
static uint64 invalidations;
static bool known_to_exist;
static HTAB *cache;

static LocalTransactionId changed_in;

static void
relation_changed(Datum arg, Oid relid)
{
	if (OidIsValid(relid) && relid != SecLabelRelationId)
	{
		/* It may have been dropped, and its OID can come back. */
		if (cache)
			hash_search(cache, &relid, HASH_REMOVE, NULL);
		return;
	}

	invalidations++;
	known_to_exist = labels_known_absent = false;
	changed_in = MyLocalTransactionId;
	hash_destroy(cache);
	cache = NULL;

	/* A plan for an identity column has the redirect, or lacks it, for good. */
	ResetPlanCache();
}

static bool
any_in_catalog(void)
{
	Relation catalog = table_open(SecLabelRelationId, AccessShareLock);
	text *provider = cstring_to_text(PROVIDER);
	ScanKeyData key;
	SysScanDesc scan;
	bool found;

	ScanKeyInit(&key, Anum_pg_seclabel_provider, BTEqualStrategyNumber, F_TEXTEQ,
				PointerGetDatum(provider));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	found = systable_getnext(scan) != NULL;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	pfree(provider);
	return found;
}

static pg_noinline bool
find_out(void)
{
	uint64 asked_at = invalidations;
	bool found = any_in_catalog();

	if (asked_at == invalidations)
	{
		known_to_exist = found;
		labels_known_absent = !found;
	}
	return found;
}

/* Returns whether this database has any, and remembers it. */
bool
labels_look_up(void)
{
	return !labels_known_absent && (known_to_exist || find_out());
}

/* If so, a plan that is running may be from before. */
bool
labels_have_just_changed(void)
{
	return changed_in == MyLocalTransactionId;
}

static Label
read_label(Oid relid)
{
	uint64 asked_at = invalidations;
	ObjectAddress sequence = {RelationRelationId, relid, 0};
	const char *text = GetSecurityLabel(&sequence, PROVIDER);
	Label label = text ? label_parse(text) : NO_LABEL;

	if (asked_at != invalidations)
		return label;

	if (cache == NULL)
	{
		HASHCTL ctl = {.keysize = sizeof(Oid), .entrysize = sizeof(CachedLabel)};

		cache = hash_create("remote_wal labels", 16, &ctl, HASH_ELEM | HASH_BLOBS);
	}
	((CachedLabel *) hash_search(cache, &relid, HASH_ENTER, NULL))->label = label;
	return label;
}

Label
label_of(Oid relid)
{
	const CachedLabel *cached;

	if (!labels_look_up())
		return NO_LABEL;
	cached = cache ? hash_search(cache, &relid, HASH_FIND, NULL) : NULL;
	return cached ? cached->label : read_label(relid);
}

/* The server has checked that the user owns the object. */
static void
check_label(const ObjectAddress *object, const char *text)
{
	if (object->classId != RelationRelationId || object->objectSubId != 0 ||
		get_rel_relkind(object->objectId) != RELKIND_SEQUENCE)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("%s cannot have a remote_wal label", getObjectDescription(object, false)),
				 errhint("Label a sequence: SECURITY LABEL FOR remote_wal ON SEQUENCE name IS 'sync=on, log_ahead=0'. pg_get_serial_sequence() names a column's.")));
	if (text)
		label_parse(text);

	LockRelationOid(object->objectId, ShareRowExclusiveLock);
	CacheInvalidateRelcacheByRelid(SecLabelRelationId);
}

/*
 * With two providers, a statement that names neither is an error.  So ours is
 * registered only in a session that uses it.
 */
void
label_before_statement(const SecLabelStmt *statement)
{
	static bool registered;

	if (!registered && statement->provider && strcmp(statement->provider, PROVIDER) == 0)
	{
		register_label_provider(PROVIDER, check_label);
		registered = true;
	}
}

void
label_init(void)
{
	CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
}
