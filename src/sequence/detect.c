/*-------------------------------------------------------------------------
 *
 * detect.c
 *	  Which locks on sequences stand for draws.
 *
 * currval(), lastval() and pg_sequences take the same lock as a draw, and work that
 * only reads must not write WAL or wait for a standby.  So we note the sequences
 * whose lock a reader was the first to take, until the wrapper sees a draw.
 *
 * Two kinds of draw pass the wrapper by: an identity column's, and those of C code.
 * We note whether either could have happened.  In doubt, a lock is a draw.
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

/* Draws from further sequences count as unseen, which is as safe. */
#define SEEN_DRAWS 16

typedef struct Activity
{
	oidset_hash *read_first;
	bool unwrapped_read; /* any lock may be a reader's */
	bool could_draw;	 /* something ran while the transaction was not read-only */
	bool wrote;			 /* a statement that can fill an identity column */
	bool c_code;		 /* of an extension, prepared at any time */
	bool volatile_c_code;
	bool could_call; /* since detect_forget_run() */
	int unseen_log_ahead;
	int nseen;
} Activity;

static const Activity no_activity = {.unseen_log_ahead = PG_INT32_MAX};
static Activity activity;
static Draw seen[SEEN_DRAWS];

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

/* The setting counts as it is now: a function's SET clause will have ended by the commit. */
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

/* A reader is the first to lock this sequence. */
void
detect_note_read(Oid relid)
{
	bool found;

	if (activity.read_first == NULL)
		activity.read_first = oidset_create(TopTransactionContext, 8, NULL);
	oidset_insert(activity.read_first, relid, &found);
}

void
detect_note_unwrapped_read(void)
{
	activity.unwrapped_read = true;
}

static void
note_unseen_drawer(void)
{
	int log_ahead = setting_log_ahead();

	activity.could_draw |= !XactReadOnly;
	activity.unseen_log_ahead = Min(activity.unseen_log_ahead, log_ahead);
}

void
detect_note_c_code(bool is_volatile)
{
	activity.c_code = activity.could_call = true;
	activity.volatile_c_code |= is_volatile;
	note_unseen_drawer();
}

void
detect_note_writer(void)
{
	activity.wrote = true;
	note_unseen_drawer();
}

/*
 * A function that is not built in is being prepared for execution.  A procedural
 * language draws through expressions, which the wrapper sees.  C need not.
 */
void
detect_note_function(Oid funcid, bool only_triggers)
{
	HeapTuple tuple;
	Form_pg_proc proc;

	/* Spare the lookup while the answer is unlikely to be needed. */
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

static bool
may_have_drawn_unseen(Oid relid)
{
	Oid table;
	int32 column;

	if (activity.volatile_c_code)
		return true;

	/* With an XID, it may have written in a way that passes our hooks by. */
	return (activity.wrote || TransactionIdIsValid(GetTopTransactionIdIfAny())) &&
		   sequenceIsOwned(relid, DEPENDENCY_INTERNAL, &table, &column);
}

/* For a sequence on which the transaction holds a draw's lock */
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
