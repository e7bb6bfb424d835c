/*-------------------------------------------------------------------------
 *
 * locks.c
 *	  The sequences that this backend has locked.
 *
 * However it is reached, nextval_internal() takes RowExclusiveLock on the sequence
 * for the rest of the top transaction.  So the backend's own locks list every
 * sequence that it drew from, and cost nothing to keep.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/lock.h"
#include "utils/syscache.h"

#include "compat.h"
#include "sequence/locks.h"

/*
 * lock.c keeps these to itself.  A slot is one octal digit, with a bit for each of
 * modes 1, 2 and 3, and RowExclusiveLock is mode 3.
 */
#define FAST_PATH_BITS_PER_SLOT 3
#define FAST_PATH_ROW_EXCLUSIVE UINT64CONST(04444444444444444)

StaticAssertDecl(FP_LOCK_SLOTS_PER_GROUP == 16, "the mask must have a digit for each slot");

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

static List *
append_shared_table_locks(List *relids, LOCKMASK modes)
{
	PGPROC *proc = MyProc;

	for (int partition = 0; partition < NUM_LOCK_PARTITIONS; partition++)
	{
		SharedLink *head = SharedListHead(&proc->myProcLocks[partition]);

		/* Others only add to this list what we have seen in a fast-path slot. */
		if (likely(head->next == head))
			continue;

		LWLockAcquire(LockHashPartitionLockByIndex(partition), LW_SHARED);
		for (SharedLink *link = head->next; link != head; link = link->next)
		{
			const PROCLOCK *held = (PROCLOCK *) ((char *) link - offsetof(PROCLOCK, procLink));
			const LOCKTAG *tag = &held->tag.myLock->tag;

			if (tag->locktag_type == LOCKTAG_RELATION && tag->locktag_field1 == MyDatabaseId &&
				(held->holdMask & modes))
				relids = lappend_oid(relids, tag->locktag_field2);
		}
		LWLockRelease(LockHashPartitionLockByIndex(partition));
	}
	return relids;
}

/* False also for a sequence that this transaction has dropped */
bool
is_sequence(Oid relid)
{
	return SearchSysCacheExists1(SEQRELID, ObjectIdGetDatum(relid));
}

/* The list may have repeats. */
static List *
locked_sequences(LOCKMASK modes)
{
	/* In this order, because another backend can move a lock out of its slot. */
	List *relids = append_shared_table_locks(append_fast_path_locks(NIL), modes);
	ListCell *cell;
	int kept = 0;

	foreach(cell, relids)
	{
		if (is_sequence(lfirst_oid(cell)))
			lfirst_oid(list_nth_cell(relids, kept++)) = lfirst_oid(cell);
	}
	if (kept > 0)
		return list_truncate(relids, kept);
	list_free(relids);
	return NIL;
}

List *
locked_for_drawing(void)
{
	return locked_sequences(LOCKBIT_ON(RowExclusiveLock));
}

List *
locked_for_drawing_or_altering(void)
{
	return locked_sequences(LOCKBIT_ON(RowExclusiveLock) | LOCKBIT_ON(ShareRowExclusiveLock) |
							LOCKBIT_ON(AccessExclusiveLock));
}

bool
holds_drawing_lock(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return HoldsLock(&tag, RowExclusiveLock);
}
