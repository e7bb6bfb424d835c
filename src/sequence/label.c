/*-------------------------------------------------------------------------
 *
 * label.c
 *	  SECURITY LABEL FOR remote_wal: a policy for one sequence.
 *
 * A sequence's owner can give it a security label such as 'sync=on, commit=on, log_ahead=0',
 * which protects its draws in every session.  This file parses labels, checks them when they
 * are set, and caches them for each backend.  A label applies to all of a transaction's draws
 * if it was in force at any time in that transaction.
 *
 * Few databases have labels, so a connection finds out once whether its own has any, and if
 * not, looks up no sequence's label.  The server sends no invalidation when a label changes,
 * so we send a relcache invalidation for pg_seclabel itself.  Setting a label takes
 * ShareRowExclusiveLock on the sequence, which excludes draws until the commit.  Whoever draws
 * next therefore receives the invalidation when it gets the sequence's lock, and cannot go by
 * a stale label.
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
#include "parser/scansup.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"

#include "common/version.h"
#include "compat.h"
#include "sequence/label.h"

#define PROVIDER "remote_wal"

typedef struct CachedLabel
{
	Oid relid;
	Label label;
} CachedLabel;

/*
 * This counts the invalidations for all labels.  What we read from the catalog is cached only
 * if none came in during the read, since it could be stale otherwise.
 */
static uint64 invalidations;
/* Does this database have labels?  Both are false until we have found out. */
static bool known_absent;
static bool known_to_exist;
/* A CachedLabel for each sequence that we have looked up, even if it has no label */
static HTAB *cache;

/* The last transaction in which an invalidation for all labels arrived */
static LocalTransactionId changed_in;

/* The strictest label that each sequence has had in this transaction, if we changed it */
static HTAB *earlier_labels;
/* Has this transaction dropped a sequence, and so perhaps a label? */
static bool dropped_sequence;

/* Raise the error for a label whose text is not valid. */
static void
reject(const char *text, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid remote_wal label \"%s\"", text), errdetail_internal("%s", detail),
			 errhint("A label has the form 'sync=on, commit=on, log_ahead=0'. Any key may be left out. \"sync\" is \"on\" or \"immediate\", \"commit\" is \"remote_write\" or \"on\", and \"log_ahead\" is 0 or more.")));
}

/* Return a copy of [start, end), without the spaces around it. */
static char *
trimmed(const char *start, const char *end)
{
	while (start < end && scanner_isspace(*start))
		start++;
	while (start < end && scanner_isspace(end[-1]))
		end--;
	return pnstrdup(start, end - start);
}

/*
 * Parse the value of the key "sync".  The text of the whole label is for the error
 * message.
 */
static SequenceSync
parse_sync(const char *text, const char *value)
{
	if (pg_strcasecmp(value, "immediate") == 0)
		return SYNC_IMMEDIATE;
	if (pg_strcasecmp(value, "on") != 0)
		reject(text, psprintf("\"%s\" is not a value for \"sync\".", value));
	return SYNC_ON;
}

/* Parse the value of the key "commit". */
static SyncCommitLevel
parse_commit(const char *text, const char *value)
{
	if (pg_strcasecmp(value, "remote_write") == 0)
		return SYNCHRONOUS_COMMIT_REMOTE_WRITE;
	if (pg_strcasecmp(value, "on") != 0)
		reject(text, psprintf("\"%s\" is not a value for \"commit\".", value));
	return SYNCHRONOUS_COMMIT_REMOTE_FLUSH;
}

/* Parse the value of the key "log_ahead", which must consist of digits only. */
static int
parse_log_ahead(const char *text, const char *value)
{
	/* Too many digits give the largest number, which is out of range too. */
	long long number = strtoll(value, NULL, 10);

	if (value[0] == '\0' || value[strspn(value, "0123456789")] != '\0' || number > PG_INT32_MAX)
		reject(text, psprintf("\"%s\" is not a value for \"log_ahead\".", value));
	return (int) number;
}

/*
 * Parse one key=value item into *label, and reject a repeated key.  An unknown key is rejected
 * in a new label.  In a stored label it is ignored: it must come from a later release, and an
 * error would make every draw from the sequence fail.
 */
static void
parse_item(const char *text, const char *item, bool is_stored, Label *label)
{
	const char *equals = strchr(item, '=');
	const char *key;
	const char *value;
	bool repeated = false;

	if (equals == NULL)
	{
		reject(text, psprintf("\"%s\" is not of the form key=value.", item));
		return;
	}
	key = trimmed(item, equals);
	value = trimmed(equals + 1, equals + strlen(equals));

	if (pg_strcasecmp(key, "sync") == 0)
	{
		repeated = label->sync != SYNC_OFF;
		label->sync = parse_sync(text, value);
	}
	else if (pg_strcasecmp(key, "commit") == 0)
	{
		repeated = label->commit != NO_FLOOR;
		label->commit = parse_commit(text, value);
	}
	else if (pg_strcasecmp(key, "log_ahead") == 0)
	{
		repeated = label->log_ahead != NO_LOG_AHEAD_LIMIT;
		label->log_ahead = parse_log_ahead(text, value);
	}
	else if (!is_stored)
		reject(text, psprintf("\"%s\" is not a known key.", key));

	if (repeated)
		reject(text, psprintf("\"%s\" is given twice.", key));
}

/* Parse a label's text, a list of items with commas between them, or raise an error. */
static Label
parse_label(const char *text, bool is_stored)
{
	Label label = NO_LABEL;
	const char *next = text;

	do
	{
		const char *end = next + strcspn(next, ",");

		parse_item(text, trimmed(next, end), is_stored, &label);
		next = end;
	} while (*next++ != '\0');
	return label;
}

/*
 * This is our relcache invalidation callback.  It forgets one sequence's label, or all
 * that we know if the invalidation is for pg_seclabel or for all relations.
 */
static void
relation_changed(Datum arg, Oid relid)
{
	if (OidIsValid(relid) && relid != SecLabelRelationId)
	{
		/* The relation may have been dropped, and its OID can be used again. */
		if (cache)
			hash_search(cache, &relid, HASH_REMOVE, NULL);
		return;
	}

	invalidations++;
	known_to_exist = known_absent = false;
	changed_in = MyLocalTransactionId;
	hash_destroy(cache);
	cache = NULL;

	/*
	 * A plan has durable() around an identity default only if the policy was "immediate" when
	 * the plan was made (identity_plan.c), so a change of label can make cached plans wrong.
	 */
	ResetPlanCache();
}

/* Does pg_seclabel hold any label of ours?  The caller has locked that catalog. */
static bool
any_in_catalog(void)
{
	Relation catalog = table_open(SecLabelRelationId, NoLock);
	text *provider = cstring_to_text(PROVIDER);
	ScanKeyData key;
	SysScanDesc scan;
	bool found;

	ScanKeyInit(&key, Anum_pg_seclabel_provider, BTEqualStrategyNumber, F_TEXTEQ,
				PointerGetDatum(provider));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	found = systable_getnext(scan) != NULL;
	systable_endscan(scan);
	table_close(catalog, NoLock);
	pfree(provider);
	return found;
}

/*
 * Find out whether this database has any labels, unless we know already.  Most statements
 * need no answer and must not wait for one, so nothing happens if pg_seclabel is locked.
 */
void
labels_try_look_up(void)
{
	uint64 asked_at;
	bool found;

	if (known_absent || known_to_exist ||
		!ConditionalLockRelationOid(SecLabelRelationId, AccessShareLock))
		return;

	asked_at = invalidations;
	found = any_in_catalog();
	UnlockRelationOid(SecLabelRelationId, AccessShareLock);
	if (asked_at == invalidations)
	{
		known_to_exist = found;

		/*
		 * A label that this transaction has removed stays in force until the transaction ends.
		 * One that went with its sequence comes back if the drop is rolled back, and no
		 * invalidation for all labels would tell us so.
		 */
		known_absent = !found && earlier_labels == NULL && !dropped_sequence;
	}
}

/* Return false only if this database is known to have no labels.  This reads no catalog. */
bool
labels_may_exist(void)
{
	return !known_absent;
}

/* Could the labels have changed in this transaction, so that a running plan is out of date? */
bool
labels_may_have_changed(void)
{
	return changed_in == MyLocalTransactionId;
}

/* Read a sequence's label from the catalog, and cache it unless it may be stale already. */
static Label
read_label(Oid relid)
{
	uint64 asked_at = invalidations;
	ObjectAddress sequence = {RelationRelationId, relid, 0};
	const char *text = GetSecurityLabel(&sequence, PROVIDER);
	Label label = text ? parse_label(text, true) : NO_LABEL;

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

/* Return a sequence's label as it is stored now. */
Label
label_of(Oid relid)
{
	const CachedLabel *cached;

	labels_try_look_up();
	if (known_absent)
		return NO_LABEL;
	cached = cache ? hash_search(cache, &relid, HASH_FIND, NULL) : NULL;
	return cached ? cached->label : read_label(relid);
}

/* Combine two labels, taking the stricter value of each key. */
static Label
stricter_label(Label a, Label b)
{
	return (Label){
		.sync = Max(a.sync, b.sync),
		.commit = Max(a.commit, b.commit),
		/* As an unsigned number, "no limit" is the largest. */
		.log_ahead = (int) Min((uint32) a.log_ahead, (uint32) b.log_ahead),
	};
}

/*
 * Return the label that applies to this transaction's draws.  Like sequence_sync, a label
 * applies to the whole transaction if it was in force at any time in it.
 */
Label
label_in_force(Oid relid)
{
	Label label = label_of(relid);
	const CachedLabel *earlier =
		earlier_labels ? hash_search(earlier_labels, &relid, HASH_FIND, NULL) : NULL;

	return earlier ? stricter_label(label, earlier->label) : label;
}

/*
 * Keep a sequence's present label and its new one in force until the transaction ends.
 * The new one is kept because it can be rolled back to a savepoint after draws were made
 * under it.
 *
 * We remember "immediate" as "on".  That is enough, because values that were drawn under
 * "immediate" are durable already.  It also means that a plan gets durable() only from a
 * stored label, and not from a remembered one that lapses with the transaction.
 */
static void
remember_labels(Oid relid, Label new_label)
{
	Label label = stricter_label(label_in_force(relid), new_label);

	label.sync = Min(label.sync, SYNC_ON);
	if (earlier_labels == NULL)
	{
		HASHCTL ctl = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(CachedLabel),
					   .hcxt = TopTransactionContext};

		earlier_labels = hash_create("remote_wal earlier labels", 16, &ctl,
									 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	((CachedLabel *) hash_search(earlier_labels, &relid, HASH_ENTER, NULL))->label = label;
}

/* A relation is about to be dropped.  If it is a sequence, the server will delete its label. */
void
label_before_drop(Oid relid)
{
	if (get_rel_relkind(relid) == RELKIND_SEQUENCE)
		dropped_sequence = true;
}

/* Forget what this transaction did to labels.  The hash table goes with its memory context. */
void
label_end_transaction(void)
{
	earlier_labels = NULL;
	dropped_sequence = false;
}

/*
 * The server calls this before it stores or removes a label of ours, and has checked that
 * the user owns the object.  Reject a bad label, lock out draws, and have all backends
 * told at the commit.
 */
static void
check_label(const ObjectAddress *object, const char *text)
{
	Label label;

	if (object->classId != RelationRelationId || object->objectSubId != 0 ||
		get_rel_relkind(object->objectId) != RELKIND_SEQUENCE)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("%s cannot have a remote_wal label", getObjectDescription(object, false)),
				 errhint("Label a sequence: SECURITY LABEL FOR remote_wal ON SEQUENCE name IS 'sync=on, log_ahead=0'. pg_get_serial_sequence() names a column's.")));
	label = text ? parse_label(text, false) : NO_LABEL;

	/*
	 * Version 0.2.0 of the library rejects the key "commit" even in a stored label, so a
	 * standby that was promoted with that library would fail every draw from the sequence.
	 * Updating the extension to 0.3.0 is how the administrator says that no such standby is
	 * left.
	 */
	if (label.commit != NO_FLOOR && extension_visible_version() < EXTENSION_0_3_0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("label key \"commit\" needs version 0.3.0 of the remote_wal extension in this database"),
				 errhint("When every standby has the new library, run CREATE EXTENSION remote_wal or ALTER EXTENSION remote_wal UPDATE.")));

	LockRelationOid(object->objectId, ShareRowExclusiveLock);
	remember_labels(object->objectId, label);
	CacheInvalidateRelcacheByRelid(SecLabelRelationId);
}

/*
 * Register our label provider if this SECURITY LABEL statement names it.  Once two providers
 * are registered, the server rejects a statement without a FOR clause.  Registering ours at
 * start-up would thus break such statements for another provider's users.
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
