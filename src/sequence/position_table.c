/*-------------------------------------------------------------------------
 *
 * position_table.c
 *	  Finding, reading and writing the table remote_wal.sequence_positions.
 *
 * The table's rows carry the positions of sequences to logical subscribers.  publish.c and
 * renames.c decide which rows there must be, and this file does their reading and writing.
 *
 * A database has opted in to publishing positions if it has this table in a schema that a
 * superuser owns.  Anybody else's table of that name is disregarded, since its owner could
 * make other users' commits wait or fail.  Each backend remembers whether the table is there
 * until the catalogs change.
 *
 * The table is used at commit, on behalf of any user, at any isolation level, and even after
 * SET TRANSACTION READ ONLY.  SQL would check privileges and raise serialization failures, so
 * we go through the table access method, with a dirty snapshot.  No trigger or constraint on
 * the table is run.
 *
 * Nothing here waits for another transaction's lock on a row.  The only wait is for the lock
 * on the table or an index, and only if the caller cannot do without the table.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/stratnum.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "sequence/position_table.h"

enum
{
	COL_SCHEMA,
	COL_SEQUENCE,
	COL_LAST_VALUE,
	COL_FILE,
	COLUMNS
};

static const struct
{
	const char *name;
	Oid type;
} columns[COLUMNS] = {
	{"schema_name", NAMEOID},
	{"sequence_name", NAMEOID},
	{"last_value", INT8OID},
	{"file", OIDOID},
};

/*
 * "invalidations" counts the catalog changes that could affect our answer, table_oid and
 * table_file.  "answered_at" is that count as of our last lookup, so the answer holds while
 * the two are equal.  They start out unequal, to force the first lookup.
 */
static uint64 invalidations = 1;
static uint64 answered_at;

/* The table's OID and relfilenode.  Both are invalid if the database has not opted in. */
static Oid table_oid;
static Oid table_file;

static void
catalog_changed(Datum arg, int cacheid, uint32 hashvalue)
{
	invalidations++;
}

/* Look the table up, and set table_oid and table_file. */
static void
look_up(void)
{
	HeapTuple tuple = SearchSysCache1(NAMESPACENAME, CStringGetDatum(POSITION_SCHEMA));
	Oid schema;
	Oid owner;

	table_oid = table_file = InvalidOid;
	if (!HeapTupleIsValid(tuple))
		return;
	schema = ((Form_pg_namespace) GETSTRUCT(tuple))->oid;
	owner = ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner;
	ReleaseSysCache(tuple);

	tuple = SearchSysCache2(RELNAMENSP, CStringGetDatum(POSITION_TABLE), ObjectIdGetDatum(schema));
	if (!HeapTupleIsValid(tuple))
		return;
	if (superuser_arg(owner))
	{
		table_oid = ((Form_pg_class) GETSTRUCT(tuple))->oid;
		table_file = ((Form_pg_class) GETSTRUCT(tuple))->relfilenode;
	}
	ReleaseSysCache(tuple);
}

/*
 * Look the table up again, and return its OID.  This is kept out of line, because every commit
 * runs its caller and seldom gets here.
 */
static pg_noinline Oid
renew_answer(void)
{
	uint64 asked_at = invalidations;

	look_up();
	answered_at = asked_at;
	return table_oid;
}

static inline bool
must_look_up(void)
{
	return answered_at != invalidations && OidIsValid(MyDatabaseId) && !IsBinaryUpgrade;
}

/*
 * Return the table's OID, or InvalidOid if the database has not opted in.  The answer is as
 * recent as the invalidations that this backend has accepted.  A process that has no database
 * gets InvalidOid.  So does a backend of pg_upgrade, which replaces the table's file and would
 * lose any rows that we wrote.
 */
Oid
position_table_oid(void)
{
	if (unlikely(must_look_up()))
		return renew_answer();
	return table_oid;
}

/*
 * Bring our answer up to date, unless that would mean waiting for a lock on a catalog that
 * look_up() reads.  Return false in that case.
 */
static pg_noinline bool
try_renew_answer(void)
{
	static const Oid catalogs[] = {NamespaceRelationId, NamespaceNameIndexId, RelationRelationId,
								   ClassNameNspIndexId};
	const int count = lengthof(catalogs);
	int locked = 0;

	while (locked < count && ConditionalLockRelationOid(catalogs[locked], AccessShareLock))
		locked++;
	if (locked == count)
		(void) renew_answer();
	for (int i = 0; i < locked; i++)
		UnlockRelationOid(catalogs[i], AccessShareLock);
	return locked == count;
}

/*
 * Try to find out, without waiting, whether the database has opted in.  Return false if
 * position_table_oid() might have to wait for a locked catalog.  If the database had opted in
 * when we last looked, we return true without trying, since its commits must not skip the
 * table.
 */
bool
position_table_try_look_up(void)
{
	return likely(!must_look_up()) || OidIsValid(table_oid) || try_renew_answer();
}

/* Return false only if this database is known not to have opted in.  This reads no catalog. */
bool
position_table_may_exist(void)
{
	return answered_at != invalidations || OidIsValid(table_oid);
}

/* Return the table's relfilenode, as of the last call of position_table_oid(). */
Oid
position_table_file(void)
{
	return table_file;
}

static bool
has_our_columns(TupleDesc desc)
{
	if (desc->natts != COLUMNS)
		return false;
	for (int i = 0; i < COLUMNS; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (column->atttypid != columns[i].type || !column->attnotnull ||
			column->attgenerated != '\0' || namestrcmp(&column->attname, columns[i].name) != 0)
			return false;
	}
	return true;
}

/* Can we maintain this index without running an expression or waiting for a conflict? */
static bool
is_plain_index(Relation index)
{
	return index->rd_rel->relam == BTREE_AM_OID && !index->rd_index->indisunique &&
		   !index->rd_index->indisexclusion && RelationGetIndexExpressions(index) == NIL &&
		   RelationGetIndexPredicate(index) == NIL;
}

/* Return a sentence that says why we cannot use the open table, or NULL if we can. */
static const char *
find_alteration(const PositionTable *table)
{
	Relation rel = table->rel;
	ListCell *cell;

	if (rel->rd_rel->relkind != RELKIND_RELATION || rel->rd_rel->relam != HEAP_TABLE_AM_OID ||
		!RelationIsPermanent(rel))
		return "It is not an ordinary, logged table.";
	if (!has_our_columns(RelationGetDescr(rel)))
		return "Its columns are not the four that it was created with.";
	if (rel->rd_rel->relreplident != REPLICA_IDENTITY_FULL)
		return "Its replica identity is not FULL.";
	foreach(cell, table->indexes)
	{
		Relation index = lfirst(cell);

		if (!is_plain_index(index))
			return psprintf("Its index \"%s\" is not a plain, non-unique B-tree.",
							RelationGetRelationName(index));
	}
	return NULL;
}

/* Lock a relation and return true, unless that would mean a wait that is not allowed. */
static bool
take_lock(Oid relid, LOCKMODE mode, bool may_wait)
{
	if (!may_wait)
		return ConditionalLockRelationOid(relid, mode);
	LockRelationOid(relid, mode);
	return true;
}

/* Lock and open the table's indexes.  Return false if that would mean a wait that is not allowed. */
static bool
open_indexes(PositionTable *table, bool may_wait)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table->rel))
	{
		Relation index;

		if (!take_lock(lfirst_oid(cell), table->mode, may_wait))
			return false;

		/* The index still exists: even DROP INDEX CONCURRENTLY waits for our lock on the table. */
		index = index_open(lfirst_oid(cell), NoLock);
		table->indexes = lappend(table->indexes, index);
	}
	return true;
}

/*
 * Open the table, with AccessShareLock to read it or RowExclusiveLock to write it.  Return
 * false if the database has opted out meanwhile.
 *
 * If the table is "required", wait for its lock, and raise an error if it has been altered so
 * that we cannot use it.  If it is not required, return false instead of waiting or raising
 * the error.
 */
bool
position_table_open(PositionTable *table, LOCKMODE mode, bool required)
{
	const char *alteration;
	Oid relid;

	Assert(!RecoveryInProgress());

	/* While we wait, the table can be dropped, or another can take its name. */
	for (;;)
	{
		relid = position_table_oid();
		if (!OidIsValid(relid) || !take_lock(relid, mode, required))
			return false;
		if (relid == position_table_oid())
			break;
		UnlockRelationOid(relid, mode);
	}

	*table = (PositionTable){.rel = relation_open(relid, NoLock), .mode = mode};

	/*
	 * A dirty snapshot does not hold back pruning, and at commit the backend may have no other
	 * snapshot.  A row that we have read could then be removed and its TID given to another
	 * row, which we would delete by mistake.  So we hold a catalog snapshot.  Unlike a
	 * transaction's snapshot, it can be taken at any time and never waits.
	 */
	table->horizon = RegisterSnapshot(GetCatalogSnapshot(RelationRelationId));
	if (table->rel->rd_rel->relkind == RELKIND_RELATION && !open_indexes(table, required))
	{
		position_table_close(table);
		return false;
	}

	alteration = find_alteration(table);
	if (alteration && required)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("table \"%s.%s\" has been altered, so sequence positions cannot be published",
						POSITION_SCHEMA, POSITION_TABLE),
				 errdetail_internal("%s", alteration),
				 errhint("Undo the change, or drop the table and call remote_wal.publish_sequences() again.")));
	if (alteration)
		position_table_close(table);
	return alteration == NULL;
}

/*
 * Close the table.  We keep its lock until the transaction ends only if we have written to it,
 * so that a prepared transaction which merely read the table does not hold up its maintenance.
 */
void
position_table_close(PositionTable *table)
{
	ListCell *cell;

	foreach(cell, table->indexes)
		index_close(lfirst(cell), table->mode);
	list_free(table->indexes);
	UnregisterSnapshot(table->horizon);
	relation_close(table->rel, table->written ? NoLock : table->mode);
}

/*
 * Return an index that finds rows by name, in the collation of our scan keys.  If there is
 * none, return InvalidOid, and the caller scans the whole table.  That happens during a
 * restore, which sets the sequences before it creates the index.
 */
static Oid
index_by_name(const PositionTable *table)
{
	ListCell *cell;

	foreach(cell, table->indexes)
	{
		Relation index = lfirst(cell);
		const FormData_pg_index *form = index->rd_index;

		if (form->indisvalid && form->indnkeyatts == 2 &&
			form->indkey.values[0] == COL_SCHEMA + 1 &&
			form->indkey.values[1] == COL_SEQUENCE + 1 &&
			index->rd_indcollation[0] == C_COLLATION_OID &&
			index->rd_indcollation[1] == C_COLLATION_OID)
			return RelationGetRelid(index);
	}
	return InvalidOid;
}

/*
 * Return the PositionRows for one name, in any order.  A row that another transaction is
 * deleting is included.  A row that is inserted during the scan may be missed.
 */
List *
position_table_rows(const PositionTable *table, const SequenceName *name)
{
	Oid index = index_by_name(table);
	SnapshotData dirty;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	List *rows = NIL;

	InitDirtySnapshot(dirty);
	ScanKeyInit(&keys[0], COL_SCHEMA + 1, BTEqualStrategyNumber, F_NAMEEQ,
				NameGetDatum(&name->schema));
	ScanKeyInit(&keys[1], COL_SEQUENCE + 1, BTEqualStrategyNumber, F_NAMEEQ,
				NameGetDatum(&name->sequence));
	scan = systable_beginscan(table->rel, index, OidIsValid(index), &dirty, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		PositionRow *row = palloc(sizeof(PositionRow));
		Datum values[COLUMNS];
		bool nulls[COLUMNS];

		heap_deform_tuple(tuple, RelationGetDescr(table->rel), values, nulls);
		row->tid = tuple->t_self;
		row->last_value = DatumGetInt64(values[COL_LAST_VALUE]);
		row->file = DatumGetObjectId(values[COL_FILE]);

		/* A dirty snapshot sets its xmin to the XID of an inserter that is still running. */
		if (TransactionIdIsValid(dirty.xmin))
			row->status = ROW_IN_PROGRESS;
		else if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
			row->status = ROW_OWN;
		else
			row->status = ROW_COMMITTED;
		rows = lappend(rows, row);
	}
	systable_endscan(scan);
	return rows;
}

/* Return the command id for a change, which must see this transaction's earlier ones. */
static CommandId
begin_change(PositionTable *table)
{
	Assert(table->mode == RowExclusiveLock);

	if (!table->written)
		CommandCounterIncrement();
	table->written = true;
	return GetCurrentCommandId(true);
}

/* Insert a row, and its index entries. */
void
position_table_insert(PositionTable *table, const SequenceName *name, int64 last_value, Oid file)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(table->rel), &TTSOpsVirtual);
	ListCell *cell;

	slot->tts_values[COL_SCHEMA] = NameGetDatum(&name->schema);
	slot->tts_values[COL_SEQUENCE] = NameGetDatum(&name->sequence);
	slot->tts_values[COL_LAST_VALUE] = Int64GetDatum(last_value);
	slot->tts_values[COL_FILE] = ObjectIdGetDatum(file);
	memset(slot->tts_isnull, false, COLUMNS * sizeof(bool));
	ExecStoreVirtualTuple(slot);
	table_tuple_insert(table->rel, slot, begin_change(table), 0, NULL);

	foreach(cell, table->indexes)
	{
		Relation index = lfirst(cell);
		IndexInfo *info = BuildIndexInfo(index);
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		if (!info->ii_ReadyForInserts)
			continue;
		FormIndexDatum(info, slot, NULL, values, nulls);
		index_insert(index, values, nulls, &slot->tts_tid, table->rel, UNIQUE_CHECK_NO, false,
					 info);
	}
	ExecDropSingleTupleTableSlot(slot);
}

/*
 * Delete a row that is committed or our own, unless another transaction is deleting it or has
 * done so.  That transaction may be prepared and stay so for long, so we do not wait for it.
 * Return whether we deleted the row.
 */
bool
position_table_delete(PositionTable *table, PositionRow *row)
{
	TM_FailureData failure;

	Assert(row->status != ROW_IN_PROGRESS);
	return TryDeleteTuple(table->rel, &row->tid, begin_change(table), &failure) == TM_Ok;
}

/* Watch the catalogs that look_up() depends on.  pg_authid says who is a superuser. */
void
position_table_init(void)
{
	CacheRegisterSyscacheCallback(NAMESPACENAME, catalog_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(RELNAMENSP, catalog_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHOID, catalog_changed, (Datum) 0);
}
