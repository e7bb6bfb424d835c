/*-------------------------------------------------------------------------
 *
 * renames.c
 *	  Positions of sequences that are renamed, moved or dropped.
 *
 * This file keeps remote_wal.sequence_positions in step with DDL.  The table's rows go by
 * name, which is all that a logical subscriber knows of a sequence.  A sequence that gets a
 * new name needs a row under it at once.  Otherwise a subscription that is made before the
 * sequence's next draw would start it at 1.  The rows under a name that has gone are deleted,
 * to keep the table small.
 *
 * The object access hook tells us a sequence's name before each change.  At commit we compare
 * those names with the catalogs, so it does not matter what was rolled back to a savepoint, or
 * how often a name changed hands.  The list of names is private to the backend.
 *
 * A row under a new name must be written, so a rename waits for the table's lock.  The deletes
 * after a drop are optional, and are left out if the table is locked.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "sequence/page.h"
#include "sequence/position_table.h"
#include "sequence/publish.h"
#include "sequence/renames.h"

/* A name that a sequence has had in this transaction */
typedef struct OldName
{
	Oid relid;
	SequenceName name;

	/* These are set at commit. */
	Position position; /* is_published is true if the sequence needs a row under a new name */
	bool has_row;
	int64 last_value; /* of the furthest row under the old name, if has_row */
} OldName;

/* The OldNames, in the transaction's memory */
static List *old_names;

/*
 * Return a sequence's name.  Its schema may be gone already: in a cycle of dependencies the server
 * can drop a schema before its sequences, and ALTER SCHEMA takes no lock against a concurrent drop.
 * The schema's name is then empty, and matches no row.
 */
static SequenceName
name_of(const FormData_pg_class *sequence)
{
	SequenceName name = {.sequence = sequence->relname};
	const char *schema = get_namespace_name(sequence->relnamespace);

	if (schema != NULL)
		namestrcpy(&name.schema, schema);
	return name;
}

static void
note_name(const FormData_pg_class *relation)
{
	MemoryContext caller;
	OldName *old;

	if (relation->relkind != RELKIND_SEQUENCE || relation->relpersistence == RELPERSISTENCE_TEMP)
		return;

	old = MemoryContextAllocZero(TopTransactionContext, sizeof(OldName));
	old->relid = relation->oid;
	old->name = name_of(relation);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	old_names = lappend(old_names, old);
	MemoryContextSwitchTo(caller);
}

/*
 * A relation is being altered or dropped.  If it is a sequence, note its name for the commit.
 * The command counter has not been advanced yet, so the catalogs still show the old name.
 */
void
renames_note_relation(Oid relid)
{
	HeapTuple tuple;

	if (!OidIsValid(position_table_oid()))
		return;

	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	if (HeapTupleIsValid(tuple))
	{
		note_name((Form_pg_class) GETSTRUCT(tuple));
		ReleaseSysCache(tuple);
	}
}

/* A schema is being altered, which may rename all of its sequences, so note their names. */
void
renames_note_schema(Oid schema)
{
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	if (!OidIsValid(position_table_oid()))
		return;

	catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_class_relnamespace, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(schema));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		note_name((Form_pg_class) GETSTRUCT(tuple));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/*
 * Lock a sequence for reading and return true, unless that would mean a wait.
 *
 * If we hold AccessExclusiveLock on the sequence, others may be queued behind that lock.  An
 * ordinary request of ours goes ahead of them and is granted at once, but before PostgreSQL 17
 * a conditional request fails.  So in that case we make an ordinary one.
 */
static bool
try_lock_sequence(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	if (!HoldsLock(&tag, AccessExclusiveLock))
		return ConditionalLockRelationOid(relid, AccessShareLock);
	LockRelationOid(relid, AccessShareLock);
	return true;
}

/*
 * Return whether the sequence has lost the name in *old.  If it has, and still exists, read
 * its position.
 *
 * Renaming a schema does not lock its sequences, so another transaction may have locked one
 * exclusively.  That transaction is dropping, restarting or renaming the sequence, so we
 * return false and leave the rows to it.
 */
static bool
has_lost_name(OldName *old)
{
	HeapTuple tuple;
	bool lost = true;

	if (!try_lock_sequence(old->relid))
		return false;

	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(old->relid));
	if (HeapTupleIsValid(tuple))
	{
		SequenceName name = name_of((Form_pg_class) GETSTRUCT(tuple));

		ReleaseSysCache(tuple);
		lost = memcmp(&name, &old->name, sizeof(SequenceName)) != 0;
		if (lost)
			sequence_page_position(old->relid, &old->position);
	}
	UnlockRelationOid(old->relid, AccessShareLock);
	return lost;
}

/* Return the relfilenode of the relation that has this name now, or InvalidOid. */
static Oid
file_under_name(const SequenceName *name)
{
	Oid schema = get_namespace_oid(NameStr(name->schema), true);
	HeapTuple tuple =
		SearchSysCache2(RELNAMENSP, NameGetDatum(&name->sequence), ObjectIdGetDatum(schema));
	Oid file = InvalidOid;

	if (HeapTupleIsValid(tuple))
	{
		file = ((Form_pg_class) GETSTRUCT(tuple))->relfilenode;
		ReleaseSysCache(tuple);
	}
	return file;
}

/*
 * Delete the rows under an old name, and keep the furthest one's value in *old.  The row under
 * the new name must reach at least that far.  position_cache.c still remembers the deleted
 * row, and would take it to cover draws again if the sequence got its old name back.
 *
 * The rows of the sequence that has the name now must stay.  After a rollback to a savepoint it
 * may have had the name all along, and then nothing would write them again.
 */
static void
delete_rows(OldName *old)
{
	const Position *position = &old->position;
	Oid kept_file = file_under_name(&old->name);
	PositionTable table;
	ListCell *cell;

	if (!position_table_open(&table, RowExclusiveLock, position->is_published))
		return;

	foreach(cell, position_table_rows(&table, &old->name))
	{
		PositionRow *row = lfirst(cell);

		if (position->is_published && row->file == position->file &&
			(!old->has_row ||
			 is_at_or_beyond(row->last_value, old->last_value, position->params.seqincrement)))
		{
			old->has_row = true;
			old->last_value = row->last_value;
		}
		if (row->status == ROW_COMMITTED && row->file != kept_file)
			(void) position_table_delete(&table, row);
	}
	position_table_close(&table);
}

/*
 * Bring the table into line with the names that this transaction leaves.  All deletes come
 * before the inserts, since two sequences may have swapped names.
 */
void
renames_pre_commit(void)
{
	MemoryContext scratch;
	MemoryContext caller;
	ListCell *cell;

	if (likely(old_names == NIL))
		return;

	scratch =
		AllocSetContextCreate(TopTransactionContext, "remote_wal renames", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	foreach(cell, old_names)
	{
		if (has_lost_name(lfirst(cell)))
			delete_rows(lfirst(cell));
		MemoryContextReset(scratch);
	}
	foreach(cell, old_names)
	{
		const OldName *old = lfirst(cell);

		publish_now(&old->position, old->has_row ? &old->last_value : NULL);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	old_names = NIL;
}

void
renames_end_transaction(void)
{
	old_names = NIL;
}
