/*-------------------------------------------------------------------------
 *
 * held_locks.c
 *	  The relations that this backend has locked.
 *
 * The server has no hook for drawing a value from a sequence, so we find a transaction's draws
 * from its locks.  However it is reached, nextval_internal() takes RowExclusiveLock on the
 * sequence for the rest of the top transaction.  So the backend's own locks list every sequence
 * that it drew from, at no cost to the draw.  transaction.c finds in the same way the foreign
 * tables that COPY and TRUNCATE have used.
 *
 * The server has no routine that lists one backend's locks cheaply, so we read its structures:
 * the fast-path slots under the backend's fpInfoLock, and the backend's entries in the shared
 * lock table under each partition's lock.  We hold one of those lightweight locks at a time,
 * and read no catalog while we do.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"

#include "common/held_locks.h"
#include "compat.h"

/*
 * lock.c does not export the layout of the fast-path bits.  Each slot has three bits, one for
 * each of the lock modes 1 to 3, and RowExclusiveLock is mode 3.  The mask is in octal, with
 * one digit for each slot.
 */
#define FAST_PATH_BITS_PER_SLOT 3
#define FAST_PATH_ROW_EXCLUSIVE UINT64CONST(04444444444444444)

StaticAssertDecl(FP_LOCK_SLOTS_PER_GROUP == 16, "the mask must have a digit for each slot");

/* Append the relations on which we hold RowExclusiveLock in a fast-path slot. */
static List *
append_fast_path_locks(List *relids)
{
	LWLockAcquire(&MyProc->fpInfoLock, LW_SHARED);
	for (int group = 0; group < FastPathLockGroupsPerBackend; group++)
	{
		uint64 bits = FastPathGroupBits(MyProc, group) & FAST_PATH_ROW_EXCLUSIVE;

		for (; bits != 0; bits &= bits - 1)
		{
			int slot = pg_rightmost_one_pos64(bits) / FAST_PATH_BITS_PER_SLOT;

			relids = lappend_oid(relids, MyProc->fpRelId[group * FP_LOCK_SLOTS_PER_GROUP + slot]);
		}
	}
	LWLockRelease(&MyProc->fpInfoLock);
	return relids;
}

/*
 * Append the relations that we have locked in one of these modes in the shared lock table.
 * Those on which we hold AccessExclusiveLock go to "exclusive" instead, because we may have
 * dropped them, and relkind_without_cache() must look those up.
 */
static List *
append_shared_table_locks(List *relids, LOCKMASK modes, List **exclusive)
{
	PGPROC *proc = MyProc;

	for (int partition = 0; partition < NUM_LOCK_PARTITIONS; partition++)
	{
		SharedLink *head = SharedListHead(&proc->myProcLocks[partition]);

		/*
		 * Skipping an empty list needs no lock.  Another backend can add to it only by moving
		 * one of our fast-path locks, and the caller has read those already.
		 */
		if (likely(head->next == head))
			continue;

		LWLockAcquire(LockHashPartitionLockByIndex(partition), LW_SHARED);
		for (SharedLink *link = head->next; link != head; link = link->next)
		{
			const PROCLOCK *held = (PROCLOCK *) ((char *) link - offsetof(PROCLOCK, procLink));
			const LOCKTAG *tag = &held->tag.myLock->tag;

			if (tag->locktag_type != LOCKTAG_RELATION || tag->locktag_field1 != MyDatabaseId ||
				!(held->holdMask & modes))
				continue;
			if (held->holdMask & LOCKBIT_ON(AccessExclusiveLock))
				*exclusive = lappend_oid(*exclusive, tag->locktag_field2);
			else
				relids = lappend_oid(relids, tag->locktag_field2);
		}
		LWLockRelease(LockHashPartitionLockByIndex(partition));
	}
	return relids;
}

/*
 * Like get_rel_relkind(), for a relation that this transaction may have dropped.  The
 * catalog cache would remember a failed lookup for as long as the connection lasts.
 */
static char
relkind_without_cache(Oid relid)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	HeapTuple row = get_catalog_object_by_oid(catalog, Anum_pg_class_oid, relid);
	char relkind = '\0';

	if (row)
	{
		relkind = ((Form_pg_class) GETSTRUCT(row))->relkind;
		heap_freetuple(row);
	}
	table_close(catalog, AccessShareLock);
	return relkind;
}

/* Remove the relations of other kinds from the list. */
static List *
keep_relkind(List *relids, char relkind, char (*relkind_of)(Oid))
{
	ListCell *cell;
	int kept = 0;

	foreach(cell, relids)
	{
		if (relkind_of(lfirst_oid(cell)) == relkind)
			lfirst_oid(list_nth_cell(relids, kept++)) = lfirst_oid(cell);
	}
	if (kept > 0)
		return list_truncate(relids, kept);
	list_free(relids);
	return NIL;
}

/*
 * List the relations of one kind on which we hold RowExclusiveLock or one of the stronger
 * modes given.  The list may have repeats, and leaves out what we have dropped.
 */
static List *
locked_relations(char relkind, LOCKMASK stronger_modes)
{
	List *exclusive = NIL;

	/*
	 * Read the fast-path slots first.  Another backend can move a lock from a slot to the
	 * shared table, and in the other order we could miss it in both.
	 */
	List *relids =
		append_shared_table_locks(append_fast_path_locks(NIL),
								  LOCKBIT_ON(RowExclusiveLock) | stronger_modes, &exclusive);

	relids = keep_relkind(relids, relkind, get_rel_relkind);
	if (exclusive != NIL)
	{
		exclusive = keep_relkind(exclusive, relkind, relkind_without_cache);
		relids = list_concat(relids, exclusive);
		list_free(exclusive);
	}
	return relids;
}

/* List the sequences that this transaction has drawn from, read or altered. */
List *
locked_for_drawing(void)
{
	return locked_relations(RELKIND_SEQUENCE, 0);
}

/*
 * Like locked_for_drawing(), but also list the sequences that this transaction has created, or
 * has locked to change them.
 */
List *
locked_for_drawing_or_altering(void)
{
	return locked_relations(RELKIND_SEQUENCE,
							LOCKBIT_ON(ShareRowExclusiveLock) | LOCKBIT_ON(AccessExclusiveLock));
}

/* List the foreign tables that this transaction may have written to or truncated. */
List *
locked_foreign_tables(void)
{
	return locked_relations(RELKIND_FOREIGN_TABLE, LOCKBIT_ON(AccessExclusiveLock));
}

/* Do we hold the lock that a draw takes on this relation?  It need not be a sequence. */
bool
holds_drawing_lock(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return HoldsLock(&tag, RowExclusiveLock);
}
