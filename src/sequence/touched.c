/*-------------------------------------------------------------------------
 *
 * touched.c
 *	  Which sequences the transaction has drawn from.
 *
 * However it is reached, nextval_internal() takes RowExclusiveLock on the sequence
 * for the rest of the top transaction.  So the backend's own locks are a complete
 * list, and one that costs nothing to keep.
 *
 * The list can be too long: currval(), lastval() and pg_sequences take the same
 * lock.  That is harmless, except that a transaction which only reads must not
 * write WAL or wait for a standby.  To recognize one, we watch which functions
 * are prepared for execution.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/lock.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "compat.h"
#include "sequence/mode.h"
#include "sequence/touched.h"

/*
 * lock.c keeps these to itself.  A slot is one octal digit, with a bit for each of
 * modes 1, 2 and 3, and RowExclusiveLock is mode 3.
 */
#define FAST_PATH_BITS_PER_SLOT 3
#define FAST_PATH_ROW_EXCLUSIVE UINT64CONST(04444444444444444)

StaticAssertDecl(FP_LOCK_SLOTS_PER_GROUP == 16, "the mask must have a digit for each slot");

static object_access_hook_type prev_object_access;

/* The last transactions that called a function which reads, or may draw */
static LocalTransactionId read_in;
static LocalTransactionId maybe_drew_in;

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
append_shared_table_locks(List *relids)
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
				(held->holdMask & LOCKBIT_ON(RowExclusiveLock)))
				relids = lappend_oid(relids, tag->locktag_field2);
		}
		LWLockRelease(LockHashPartitionLockByIndex(partition));
	}
	return relids;
}

/* Do reads account for every lock on a sequence?  In doubt, they do not. */
static bool
only_read(void)
{
	return read_in == MyLocalTransactionId && maybe_drew_in != MyLocalTransactionId &&
		   !TransactionIdIsValid(GetTopTransactionIdIfAny());
}

/* An identity column draws without a function call, and its statement can end without an XID. */
void
touched_note_writer(void)
{
	maybe_drew_in = MyLocalTransactionId;
}

/* False also for a sequence that this transaction has dropped */
static bool
is_sequence(Oid relid)
{
	return SearchSysCacheExists1(SEQRELID, ObjectIdGetDatum(relid));
}

/* The OIDs of the sequences that we may have drawn from, perhaps with repeats */
List *
touched_sequences(void)
{
	/* In this order, because another backend can move a lock out of its slot. */
	List *relids = append_shared_table_locks(append_fast_path_locks(NIL));
	ListCell *cell;

	foreach(cell, relids)
	{
		if (!is_sequence(lfirst_oid(cell)))
			relids = foreach_delete_current(relids, cell);
	}
	if (relids != NIL && (RecoveryInProgress() || only_read()))
	{
		list_free(relids);
		return NIL;
	}
	return relids;
}

/* May we have drawn from this one? */
bool
touched_includes(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return HoldsLock(&tag, RowExclusiveLock) && !RecoveryInProgress() && is_sequence(relid);
}

/* A procedural language draws through expressions, which we see.  C need not. */
static bool
may_draw_unseen(Oid funcid)
{
	HeapTuple tuple;
	Form_pg_proc proc;
	bool result;

	if (funcid < FirstUnpinnedObjectId)
		return funcid == F_NEXTVAL;

	/* Spare the lookup while the answer is unlikely to be needed. */
	if (!mode_is_on())
		return true;

	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(funcid));
	if (!HeapTupleIsValid(tuple))
		return true;
	proc = (Form_pg_proc) GETSTRUCT(tuple);
	result = proc->provolatile == PROVOLATILE_VOLATILE &&
			 (proc->prolang == ClanguageId || proc->prolang == INTERNALlanguageId);
	ReleaseSysCache(tuple);
	return result;
}

static pg_noinline void
note_function(Oid funcid)
{
	/* The last of these takes the lock in 18.1, and no longer in 18.3. */
	if (funcid == F_CURRVAL || funcid == F_LASTVAL ||
		funcid == F_PG_SEQUENCE_LAST_VALUE || funcid == F_PG_GET_SEQUENCE_DATA)
		read_in = MyLocalTransactionId;
	else if (maybe_drew_in != MyLocalTransactionId && may_draw_unseen(funcid))
		maybe_drew_in = MyLocalTransactionId;
}

static void
touched_object_access(ObjectAccessType access, Oid classId, Oid objectId, int subId, void *arg)
{
	if (access == OAT_FUNCTION_EXECUTE)
		note_function(objectId);
	if (prev_object_access)
		prev_object_access(access, classId, objectId, subId, arg);
}

void
touched_init(void)
{
	prev_object_access = object_access_hook;
	object_access_hook = touched_object_access;
}
