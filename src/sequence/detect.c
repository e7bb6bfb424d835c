/*-------------------------------------------------------------------------
 *
 * detect.c
 *	  Which locks on sequences stand for draws.
 *
 * The server has no hook for drawing a value from a sequence, so this file works out which
 * sequences a transaction drew from, and how sure we are of each.
 *
 * A draw leaves RowExclusiveLock on its sequence until the transaction ends, so the backend's
 * locks name every sequence that it drew from.  But currval(), lastval() and pg_sequences take
 * the same lock, and work that only reads must not write WAL or wait for a standby.  Our
 * wrappers of those functions and of nextval() (fmgr_wrappers.c) tell the two apart.  We note
 * each sequence that was first locked by a read, and forget that note when the wrapper of
 * nextval() sees a draw from it.
 *
 * An identity column and C code draw "unseen", without passing through a wrapper, so we also
 * note whether either could have run.  The invariant is that a lock counts as a draw unless we
 * know that it was only a read.
 *
 * All state is private to the backend and lasts for one transaction.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "sequence/detect.h"
#include "sequence/policy.h"
#include "sequence/settings.h"

typedef struct OidEntry
{
	Oid relid;
	char status;
} OidEntry;

#define SH_PREFIX oidset
#define SH_ELEMENT_TYPE OidEntry
#define SH_KEY_TYPE Oid
#define SH_KEY relid
#define SH_HASH_KEY(table, key) murmurhash32(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/*
 * We remember draws from this many sequences, few enough to search in an array.  Draws from
 * further ones count as unseen.  They are still made durable, because their locks show them.
 */
#define SEEN_DRAWS 16

/* What the current transaction has done that bears on draws */
typedef struct Activity
{
	oidset_hash *read_first; /* sequences that were first locked by a read */
	bool unwrapped_read;	 /* a read may have run without its wrapper */
	bool could_draw;		 /* something ran while the transaction was not read-only */
	bool wrote;				 /* a statement ran that can fill an identity column */
	bool c_code;			 /* an extension's C function has been prepared */
	bool volatile_c_code;	 /* and at least one such function is volatile */
	bool could_call;		 /* a function was prepared since detect_forget_run() */
	int unseen_log_ahead;	 /* the lowest sequence_log_ahead that an unseen draw had */
	int nseen;				 /* entries in use in seen[] */
} Activity;

static const Activity no_activity = {.unseen_log_ahead = PG_INT32_MAX};
static Activity activity;
static Draw seen[SEEN_DRAWS];

/* Return the entry of a sequence that we saw this transaction draw from, or NULL. */
static Draw *
find_seen(Oid relid)
{
	for (int i = 0; i < activity.nseen; i++)
	{
		if (seen[i].relid == relid)
			return &seen[i];
	}
	return NULL;
}

/*
 * Note a draw from a sequence.  We keep the lowest sequence_log_ahead that any of its
 * draws ran under, because a function's SET clause will have ended by the commit.
 */
void
detect_note_draw(Oid relid)
{
	Draw *draw = find_seen(relid);
	int log_ahead = setting_log_ahead();

	activity.could_draw = true;
	if (draw)
		draw->log_ahead = Min(draw->log_ahead, log_ahead);
	else if (activity.nseen < SEEN_DRAWS)
		seen[activity.nseen++] = (Draw){relid, DRAW_SEEN, log_ahead};
	else
		activity.unseen_log_ahead = Min(activity.unseen_log_ahead, log_ahead);

	/* The sequence's lock now stands for a draw, even if a read took it first. */
	if (unlikely(activity.read_first))
		oidset_delete(activity.read_first, relid);
}

/* Note that a function which only reads is the first to lock this sequence. */
void
detect_note_read(Oid relid)
{
	bool found;

	if (activity.read_first == NULL)
		activity.read_first = oidset_create(TopTransactionContext, 8, NULL);
	oidset_insert(activity.read_first, relid, &found);
}

/*
 * Note that a function which reads sequences may run without its wrapper.  From now on any
 * lock on a sequence may have been taken by a read.
 */
void
detect_note_unwrapped_read(void)
{
	activity.unwrapped_read = true;
}

/* Note that something which can draw unseen is about to run, and under which settings. */
static void
note_unseen_drawer(void)
{
	int log_ahead = setting_log_ahead();

	activity.could_draw |= !XactReadOnly;
	activity.unseen_log_ahead = Min(activity.unseen_log_ahead, log_ahead);
}

/*
 * Note that C code, which can draw without calling a wrapper, is about to run.  If a sequence
 * was first locked by a read, we suspect only volatile code of drawing from it too, since a
 * function that draws has a side effect and should be declared volatile.
 */
void
detect_note_c_code(bool is_volatile)
{
	activity.c_code = activity.could_call = true;
	activity.volatile_c_code |= is_volatile;
	note_unseen_drawer();
}

/* Note that a statement which can fill an identity column is about to run. */
void
detect_note_writing_statement(void)
{
	activity.wrote = true;
	note_unseen_drawer();
}

/*
 * A function that is not built in is being prepared for execution.  Note it as C code if it is
 * written in C and is not one of ours.  A procedural language draws through SQL expressions,
 * which call our wrapper of nextval(), but C code can call the server directly.  With
 * only_triggers, a function that is no trigger is disregarded.
 */
void
detect_note_function(Oid funcid, bool only_triggers)
{
	HeapTuple tuple;
	Form_pg_proc proc;

	/*
	 * While no draw is protected, spare the catalog lookup.  sequence_sync may yet be turned
	 * on before the commit, so assume that the function is volatile C code.
	 */
	if (!policy_may_apply())
	{
		detect_note_c_code(true);
		return;
	}

	/*
	 * A function in any language may run C code that we are not told of again, because
	 * PL/pgSQL keeps the expressions that it prepared for an earlier statement of the
	 * transaction.
	 */
	activity.could_call = true;

	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(funcid));
	if (!HeapTupleIsValid(tuple))
		return;

	proc = (Form_pg_proc) GETSTRUCT(tuple);
	if ((proc->prolang == ClanguageId || proc->prolang == INTERNALlanguageId) &&
		(!only_triggers || proc->prorettype == TRIGGEROID ||
		 proc->prorettype == EVENT_TRIGGEROID) &&
		proc->pronamespace != get_namespace_oid("remote_wal", true))
		detect_note_c_code(proc->provolatile == PROVOLATILE_VOLATILE);
	ReleaseSysCache(tuple);
}

/* May C code have drawn since detect_forget_run()? */
bool
detect_c_code_has_run(void)
{
	return activity.c_code && activity.could_call;
}

/*
 * Forget that C code has run.  The caller is about to cover its draws, and no statement
 * that could call the code again is running or suspended.
 */
void
detect_forget_run(void)
{
	activity.could_call = false;
}

/*
 * Has the transaction been read-only throughout, so that it cannot have drawn from a logged
 * sequence?  XactReadOnly alone does not tell, since it can be set after a draw.
 */
bool
detect_is_read_only(void)
{
	return XactReadOnly && !activity.could_draw &&
		   !TransactionIdIsValid(GetTopTransactionIdIfAny());
}

/* A read may have taken our lock on this sequence.  Could there also have been an unseen draw? */
static bool
may_have_drawn_unseen(Oid relid)
{
	Oid table;
	int32 column;

	if (activity.volatile_c_code)
		return true;

	/*
	 * That leaves identity columns, whose sequences have an internal dependency on their
	 * tables.  Such a column draws only when its table is written.  A transaction that has an
	 * XID may have written in a way that our hooks do not see, so it counts as having written.
	 */
	return (activity.wrote || TransactionIdIsValid(GetTopTransactionIdIfAny())) &&
		   sequenceIsOwned(relid, DEPENDENCY_INTERNAL, &table, &column);
}

/*
 * Return how sure we are that the transaction drew from a sequence, and how many values may be
 * logged ahead for it.  The caller holds RowExclusiveLock on the sequence.  Unless the answer
 * is DRAW_NONE, this may read the sequence's security label, which can wait for a lock on
 * pg_seclabel.
 */
Draw
detect_draw(Oid relid)
{
	const Draw *seen_draw = find_seen(relid);
	Draw draw = {relid, DRAW_LOCKED, activity.unseen_log_ahead};
	int log_ahead = setting_log_ahead();

	if (seen_draw)
		draw = *seen_draw;
	else if (activity.unwrapped_read ||
			 (activity.read_first && oidset_lookup(activity.read_first, relid)))
		draw.evidence = may_have_drawn_unseen(relid) ? DRAW_DOUBTFUL : DRAW_NONE;

	if (draw.evidence != DRAW_NONE)
		draw.log_ahead = policy_log_ahead(relid, Min(draw.log_ahead, log_ahead));
	return draw;
}

/*
 * Forget the transaction's activity.  The set of read sequences goes with its memory
 * context.
 */
void
detect_end_transaction(void)
{
	activity = no_activity;
}

void
detect_init(void)
{
	activity = no_activity;
}
