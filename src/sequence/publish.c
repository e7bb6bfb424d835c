/*-------------------------------------------------------------------------
 *
 * publish.c
 *	  Keeping a row for subscribers at or beyond every drawn value.
 *
 * Logical replication carries no sequences, so we send their positions as rows of the table
 * remote_wal.sequence_positions.  A trigger on the subscriber moves its sequence to each row
 * that arrives.  A row "covers" the values up to its own.
 *
 * The invariant is that a transaction commits only if every value that it drew is covered by a
 * row that is committed, or is its own.  The subscriber applies transactions in the order of
 * their commits, so its sequence is then beyond whatever they drew.  Only a row for the
 * sequence's present file counts, because TRUNCATE ... RESTART IDENTITY, which makes a new
 * file, restarts the subscriber's sequence too.
 *
 * sync.c calls this file twice in a commit.  publish_check() finds out which rows must be
 * written, mostly from the shared cache in position_cache.c, and returns an LSN that sync.c
 * waits for.  publish_write() writes the rows after that wait, so that we hold no lock on the
 * table while a standby is down.
 *
 * So that few commits need a row, a row's value is a window ahead of the sequence (window.c),
 * and the row is renewed when half of that window is used.  A renewal is optional, so it is
 * left out if it would have to wait for anything.  Only a commit whose draws no row covers
 * waits for the table's lock, and no commit waits for another transaction's lock on a row.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_namespace.h"
#include "common/int.h"
#include "replication/logicalworker.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "common/held_locks.h"
#include "common/insert_lsn.h"
#include "sequence/position_cache.h"
#include "sequence/position_table.h"
#include "sequence/publish.h"

/* A sequence for which this transaction may have to write a row */
typedef struct Subject
{
	Position position;
	SequenceName name;
	int64 used;		   /* the last value that has been handed out */
	int log_ahead;	   /* the most values that a new row may be ahead */
	bool is_protected; /* must the row be durable when we commit? */
	bool is_covered;   /* does a committed row cover "used"?  A new one then renews it. */
} Subject;

/* The furthest row of one status, if there is any */
typedef struct Furthest
{
	bool found;
	int64 last_value;
} Furthest;

/* What the table holds for a sequence */
typedef struct Survey
{
	List *rows;
	Furthest furthest[ROW_IN_PROGRESS + 1]; /* by RowStatus, among the rows for its file */
	PositionKey key;
	KnownRows known; /* the cache's entry, brought up to date with the rows */
} Survey;

/* The Subjects that publish_write() must look at, in the transaction's memory */
static List *pending;

/* The value of XactLastRecEnd that publish_write() has cleared in this transaction, if any */
static XLogRecPtr overlooked_lsn;

/*
 * Has this database opted in to publishing positions?  Call this after the transaction's last
 * draw.
 *
 * Every commit asks, even one that only ends a login or serves an idle connection's
 * invalidations, and those must not wait for a locked catalog.  So if finding out would take
 * such a wait, we answer false for a transaction that has locked no sequence and so has no
 * draws to cover.
 *
 * publish_sequences() first commits the table, and then writes every sequence's position in a
 * second transaction.  We accept invalidations here, so if we do not see the table yet, that
 * second transaction is still to come and will see our draws.
 */
bool
publish_is_on(void)
{
	AcceptInvalidationMessages();
	if (!position_table_try_look_up() && locked_for_drawing() == NIL)
		return false;
	return OidIsValid(position_table_oid()) && !RecoveryInProgress();
}

static int64
step_of(const Subject *subject)
{
	return subject->position.params.seqincrement;
}

/* Return a + b, or the nearest number that fits. */
static int64
add_within_range(int64 a, int64 b)
{
	int64 sum;

	if (pg_add_s64_overflow(a, b, &sum))
		return b > 0 ? PG_INT64_MAX : PG_INT64_MIN;
	return sum;
}

/* Fill in *subject for a sequence that is to be published at its exact position. */
static void
describe(Subject *subject, const Position *position)
{
	HeapTuple schema = SearchSysCache1(NAMESPACEOID, ObjectIdGetDatum(position->schema));

	if (!HeapTupleIsValid(schema))
		elog(ERROR, "cache lookup failed for schema %u", position->schema);
	subject->name.schema = ((Form_pg_namespace) GETSTRUCT(schema))->nspname;
	ReleaseSysCache(schema);

	subject->name.sequence = position->name;
	subject->position = *position;
	subject->log_ahead = 0;
	subject->is_protected = subject->is_covered = false;

	/*
	 * While is_called is false, last_value is the next value, so the last one used is a step
	 * back.
	 */
	subject->used = position->last_value;
	if (!position->is_called &&
		pg_sub_s64_overflow(position->last_value, step_of(subject), &subject->used))
		subject->used = step_of(subject) > 0 ? PG_INT64_MIN : PG_INT64_MAX;
}

/* Does a row with this value cover all that the sequence has handed out? */
static bool
covers(const Subject *subject, int64 last_value)
{
	return is_at_or_beyond(last_value, subject->used, step_of(subject));
}

static bool
known_row_covers(const Subject *subject, KnownRow row)
{
	return !XLogRecPtrIsInvalid(row.lsn) && covers(subject, row.last_value);
}

static bool
furthest_covers(const Subject *subject, Furthest row)
{
	return row.found && covers(subject, row.last_value);
}

/* Return how many steps a row that covers the sequence is ahead of it. */
static uint64
steps_ahead(const Subject *subject, int64 last_value)
{
	/* The arithmetic is unsigned, because the difference can exceed int64. */
	uint64 distance = (uint64) last_value - (uint64) subject->used;
	uint64 step = (uint64) step_of(subject);

	return step_of(subject) > 0 ? distance / step : -distance / -step;
}

/* Is the newest row due for renewal, with less than half its window left?  It must cover "used". */
static bool
is_due(const Subject *subject, const KnownRows *known)
{
	const FormData_pg_sequence *params = &subject->position.params;
	int64 end = step_of(subject) > 0 ? params->seqmax : params->seqmin;
	uint64 ahead = steps_ahead(subject, known->newest.last_value);

	/* A row that reaches the end of the sequence is never due, as no new row could go further. */
	return ahead < (uint64) Min(known->window.size, subject->log_ahead) / 2 &&
		   ahead < steps_ahead(subject, end);
}

/* Read the sequence's rows, and bring the cache up to date with them. */
static void
survey(Survey *result, const PositionTable *table, const Subject *subject)
{
	const Furthest *committed = &result->furthest[ROW_COMMITTED];
	KnownRow newest = {0};
	ListCell *cell;

	*result = (Survey){.rows = position_table_rows(table, &subject->name)};
	foreach(cell, result->rows)
	{
		const PositionRow *row = lfirst(cell);
		Furthest *furthest = &result->furthest[row->status];

		if (row->file == subject->position.file &&
			(!furthest->found ||
			 is_at_or_beyond(row->last_value, furthest->last_value, step_of(subject))))
			*furthest = (Furthest){true, row->last_value};
	}

	/* The row was committed before we read it, so its commit record ends before the WAL does. */
	if (committed->found)
		newest = (KnownRow){inserted_upto(), committed->last_value};
	result->key = position_cache_key(&subject->name, &subject->position, position_table_file());
	result->known = position_cache_note_read(&result->key, newest);
}

/*
 * Has this apply worker just inserted the publisher's row, whose trigger moved the sequence?
 * If so we write no row, because the applied row goes on to our own subscribers.  A row of
 * ours, one more window ahead, would widen the gap at each server of a cascade.
 *
 * The trigger rounds the row's value up to a whole step of the sequence, so the sequence can
 * be less than a step beyond the row.  The row still counts as covering it, because the next
 * server's trigger rounds up too.
 */
static bool
follows_applied_row(const Subject *subject, const Survey *found)
{
	ListCell *cell;

	if (!IsLogicalWorker())
		return false;
	foreach(cell, found->rows)
	{
		const PositionRow *row = lfirst(cell);
		int64 rounding = step_of(subject) + (step_of(subject) > 0 ? -1 : 1);

		if (row->status == ROW_OWN && covers(subject, add_within_range(row->last_value, rounding)))
			return true;
	}
	return false;
}

/*
 * Return the value for a new row: a window ahead of the sequence, and at or beyond "least".
 * The value differs from that of every row that another transaction has yet to commit;
 * position_cache_reserve() says why it must.
 */
static int64
choose_value(const Subject *subject, const Survey *found, int64 least)
{
	const Furthest *in_progress = &found->furthest[ROW_IN_PROGRESS];
	int64 step = step_of(subject);
	Window window = {.logged_at = GetCurrentTimestamp()};
	int64 value;

	window.size = window_next(&found->known.window, &subject->position.params, subject->used,
							  subject->log_ahead, true, window.logged_at);

	/* A window does not pass the end of the sequence, so the result is in range. */
	value = (int64) ((uint64) subject->used + (uint64) window.size * (uint64) step);
	if (!is_at_or_beyond(value, least, step))
		value = least;
	if (in_progress->found && is_at_or_beyond(in_progress->last_value, value, step))
		value = add_within_range(in_progress->last_value, step > 0 ? 1 : -1);
	return position_cache_reserve(&found->key, value, window);
}

/*
 * Replace the rows under the sequence's name by one at or beyond "least".  The new row is
 * never behind a committed one, because the cache and running transactions already rely on
 * that row to cover their draws.
 */
static void
replace_rows(PositionTable *table, const Subject *subject, const Survey *found, int64 least)
{
	const Furthest *committed = &found->furthest[ROW_COMMITTED];
	int64 step = step_of(subject);
	int64 value;
	bool deleted_furthest = false;
	ListCell *cell;

	/* Delete first.  The new row may equal an old one, and two equal rows must not coexist. */
	foreach(cell, found->rows)
	{
		PositionRow *row = lfirst(cell);

		if (row->status == ROW_IN_PROGRESS)
			continue;
		if (row->file == subject->position.file && is_at_or_beyond(row->last_value, least, step))
			least = row->last_value;
		if (position_table_delete(table, row) && row->file == subject->position.file)
			deleted_furthest |= committed->found && row->last_value == committed->last_value;
	}

	/*
	 * Publishing a sequence again must not move it if no draw has, so an exact row may take
	 * the value of the committed row that we have just deleted.  In any other case the new row
	 * goes past the committed one, which may still be there, so that the two are not equal.
	 */
	if (subject->log_ahead == 0 && deleted_furthest && least == committed->last_value)
		value = least;
	else if (committed->found && least == committed->last_value)
		value = choose_value(subject, found, add_within_range(least, step > 0 ? 1 : -1));
	else
		value = choose_value(subject, found, least);
	position_table_insert(table, &subject->name, value, subject->position.file);
}

/* Has the sequence handed out nothing since it was made or restarted at its start? */
static bool
is_unused(const Position *position)
{
	return !position->is_called && position->last_value == position->params.seqstart;
}

/*
 * Check that the values drawn from a sequence are covered, and note it for publish_write() if
 * a row must be written or renewed.  The caller holds a lock on the sequence.
 *
 * If the draws are protected and a committed row covers them, return an LSN past that row's
 * commit, which the caller must wait for.  Otherwise return InvalidXLogRecPtr.
 */
XLogRecPtr
publish_check(const Position *position, const Draw *draw, bool is_protected)
{
	Subject subject;
	PositionKey key;
	KnownRows known;
	bool needs_row;

	/* An unused sequence has no value to cover, and creating one should not need our table. */
	if (!position->is_published || is_unused(position))
		return InvalidXLogRecPtr;

	/*
	 * A row that is ahead makes a gap on the subscriber.  So unless we are sure enough that
	 * there was a draw, log_ahead stays 0 and the row is exact.
	 */
	describe(&subject, position);
	if (position->is_called && draw->evidence >= DRAW_LOCKED)
		subject.log_ahead = draw->log_ahead;
	subject.is_protected = is_protected;

	key = position_cache_key(&subject.name, position, position_table_file());
	known = position_cache_get(&key);
	subject.is_covered = known_row_covers(&subject, known.newest);
	needs_row = !subject.is_covered || is_due(&subject, &known);

	if (unlikely(needs_row))
	{
		PositionTable table;
		Survey found;
		MemoryContext caller;

		if (!position_table_open(&table, AccessShareLock, !subject.is_covered))
			needs_row = false;
		else
		{
			survey(&found, &table, &subject);
			position_table_close(&table);
			known = found.known;
			subject.is_covered = known_row_covers(&subject, known.newest);
			needs_row = (!subject.is_covered || is_due(&subject, &known)) &&
						!follows_applied_row(&subject, &found);
			list_free_deep(found.rows);
		}

		caller = MemoryContextSwitchTo(TopTransactionContext);
		if (needs_row)
			pending = lappend(pending, memcpy(palloc(sizeof(Subject)), &subject, sizeof(Subject)));
		MemoryContextSwitchTo(caller);
	}

	/*
	 * After a renewal the older row may still cover the draws.  We prefer its LSN, which the
	 * standbys have probably confirmed already.
	 */
	if (!is_protected || !subject.is_covered)
		return InvalidXLogRecPtr;
	return known_row_covers(&subject, known.previous) ? known.previous.lsn : known.newest.lsn;
}

/* Is it still for us to renew the sequence's row, or has some transaction begun to? */
static bool
should_renew(const Subject *subject, const Survey *found)
{
	return !furthest_covers(subject, found->furthest[ROW_IN_PROGRESS]) &&
		   !found->furthest[ROW_OWN].found && known_row_covers(subject, found->known.newest) &&
		   is_due(subject, &found->known);
}

/* Write or renew one sequence's row. */
static void
write_row(const Subject *subject)
{
	PositionTable table;
	Survey found;

	if (!position_table_open(&table, RowExclusiveLock, !subject->is_covered))
		return;

	survey(&found, &table, subject);
	if (subject->is_covered ? should_renew(subject, &found) :
							  !furthest_covers(subject, found.furthest[ROW_OWN]))
		replace_rows(&table, subject, &found, subject->used);
	position_table_close(&table);
}

/*
 * Write the rows that publish_check() found to be missing or due.  Return true if protected
 * draws depend on one of them, and so on this transaction's commit record.
 */
bool
publish_write(bool is_prepare)
{
	bool stock_would_wait;
	bool needs_commit = false;
	MemoryContext scratch;
	MemoryContext caller;
	ListCell *cell;

	if (likely(pending == NIL))
		return false;

	stock_would_wait =
		TransactionIdIsValid(GetTopTransactionIdIfAny()) && XactLastRecEnd != InvalidXLogRecPtr;
	scratch = AllocSetContextCreate(TopTransactionContext, "remote_wal positions",
									ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	foreach(cell, pending)
	{
		const Subject *subject = lfirst(cell);

		write_row(subject);
		needs_commit |= subject->is_protected && !subject->is_covered;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	list_free_deep(pending);
	pending = NIL;

	/*
	 * The server commits without a flush or a wait if the transaction has written no WAL,
	 * which it tells by XactLastRecEnd.  Our rows must not change that unless a protected draw
	 * depends on them, or an unprotected nextval() would hang while a standby is down.  So we
	 * clear XactLastRecEnd.  Lowering synchronous_commit instead would also weaken whatever
	 * another library writes after us.
	 *
	 * If such a library draws, we come here again in the same commit, so we first put back
	 * what the earlier call cleared.
	 */
	XactLastRecEnd = Max(XactLastRecEnd, overlooked_lsn);
	if (!stock_would_wait && !needs_commit && !is_prepare)
	{
		overlooked_lsn = XactLastRecEnd;
		XactLastRecEnd = InvalidXLogRecPtr;
	}
	return needs_commit;
}

/*
 * Write a row for a sequence's exact position, whether or not it is covered.  The row is no
 * less than *at_least, if that is given.  The caller holds a lock on the sequence.
 */
void
publish_now(const Position *position, const int64 *at_least)
{
	PositionTable table;
	Subject subject;
	Survey found;
	const Furthest *own = &found.furthest[ROW_OWN];
	int64 least;

	if (!position->is_published || !position_table_open(&table, RowExclusiveLock, true))
		return;

	describe(&subject, position);
	survey(&found, &table, &subject);
	least = at_least && covers(&subject, *at_least) ? *at_least : subject.used;

	/*
	 * A sequence that was renamed several times comes here once for each old name.  Write no
	 * further row if the one that we wrote before reaches far enough.
	 */
	if (!own->found || !is_at_or_beyond(own->last_value, least, step_of(&subject)))
		replace_rows(&table, &subject, &found, least);
	position_table_close(&table);
}

/* Forget the pending rows.  Their list goes with the transaction's memory context. */
void
publish_end_transaction(void)
{
	pending = NIL;
	overlooked_lsn = InvalidXLogRecPtr;
}
