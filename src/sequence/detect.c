/*-------------------------------------------------------------------------
 *
 * detect.c
 *	  Which locks on sequences stand for draws.
 *
 * A draw leaves a lock on its sequence until the transaction ends, so the backend's locks
 * name every sequence that it drew from.  But currval(), lastval() and pg_sequences take
 * the same lock, and work that only reads must not write WAL or wait for a standby.  So we
 * note each sequence whose lock a reader was the first to take, and forget that note when
 * the wrapper of nextval() sees a draw.
 *
 * No wrapper sees the draws of an identity column or of C code, so we also note whether
 * either could have happened.  The invariant is that a lock counts as a draw unless we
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
 * We remember draws from this many sequences.  Further ones count as unseen, which is as
 * safe.
 */
#define SEEN_DRAWS 16

/* What the current transaction has done that bears on draws */
typedef struct Activity
{
	oidset_hash *read_first; /* sequences that a reader was the first to lock */
	bool unwrapped_read;	 /* any lock may be a reader's */
	bool could_draw;		 /* something ran while the transaction was not read-only */
	bool wrote;				 /* a statement ran that can fill an identity column */
	bool c_code;			 /* an extension's C function has been prepared */
	bool volatile_c_code;	 /* and at least one such function is volatile */
	bool could_call;		 /* a function was prepared since detect_forget_run() */
	int unseen_log_ahead;	 /* the lowest setting under which an unseen draw could run */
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
 * Note that a function which reads sequences may run without its wrapper.  From now on we
 * cannot tell which locks are a reader's.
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
 * Note that C code, which can draw without calling a wrapper, is about to run.  Only
 * volatile code is suspected of drawing from a sequence that a reader locked first.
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
detect_note_writer(void)
{
	activity.wrote = true;
	note_unseen_drawer();
}

/*
 * Note a function that is not built in and is being prepared for execution, if it is
 * written in C and is not one of ours.  A procedural language draws through expressions,
 * which the wrapper sees, but C need not.  With only_triggers, a function that is no
 * trigger is disregarded.
 */
void
detect_note_function(Oid funcid, bool only_triggers)
{
	HeapTuple tuple;
	Form_pg_proc proc;

	/* While no policy applies, spare the catalog lookup and assume the worst. */
	if (!policy_may_apply())
	{
		detect_note_c_code(true);
		return;
	}

	/* PL/pgSQL can call what it prepared for an earlier statement. */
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

/* Has the transaction been read-only throughout? */
bool
detect_is_read_only(void)
{
	return XactReadOnly && !activity.could_draw &&
		   !TransactionIdIsValid(GetTopTransactionIdIfAny());
}

/* Could this sequence, which a reader may have locked, also have been drawn from unseen? */
static bool
may_have_drawn_unseen(Oid relid)
{
	Oid table;
	int32 column;

	if (activity.volatile_c_code)
		return true;

	/*
	 * An identity column draws only when its table is written.  A transaction that has an
	 * XID may have written in a way that our hooks do not see.
	 */
	return (activity.wrote || TransactionIdIsValid(GetTopTransactionIdIfAny())) &&
		   sequenceIsOwned(relid, DEPENDENCY_INTERNAL, &table, &column);
}

/*
 * Return how sure we are that the transaction drew from a sequence, and how many values
 * may be logged ahead for it.  The caller holds a draw's lock on the sequence.  Unless the
 * answer is DRAW_NONE this may read the label, and so wait for a lock on pg_seclabel.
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
