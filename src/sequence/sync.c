/*-------------------------------------------------------------------------
 *
 * sync.c
 *	  When drawn values are made durable.
 *
 * The work is done before the commit record is written, never left to that
 * record's own flush.  A transaction may have no commit record, or an asynchronous
 * one, and a commit whose wait for a standby is cancelled still succeeds.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/storage.h"
#include "fmgr.h"
#include "utils/lsyscache.h"

#include "common/held_locks.h"
#include "compat.h"
#include "sequence/database_copy.h"
#include "sequence/detect.h"
#include "sequence/identity_plan.h"
#include "sequence/label.h"
#include "sequence/old_files.h"
#include "sequence/page.h"
#include "sequence/policy.h"
#include "sequence/settings.h"
#include "sequence/standby_wait.h"
#include "sequence/sync.h"
#include "sequence/window_expiry.h"

/* Our pre-commit work is done, and other libraries' may still draw. */
static bool committing;

/* The commit is that of PREPARE TRANSACTION, and can yet be rolled back. */
static bool preparing;

/* Some draws stand only if this transaction's commit record does. */
static bool needs_commit;

/* Protected draws may have come from a file that this transaction replaced or dropped. */
static bool drew_from_old_file;

/* The transaction dropped a sequence that it drew from.  The setting may yet be turned on. */
static bool dropped_after_draw;

SQL_FUNCTION(remote_wal_durable);

/* The least policy under which a value must be safe before it goes any further */
static SequenceSync
urgent_mode(void)
{
	return committing ? SYNC_ON : SYNC_IMMEDIATE;
}

static bool
any_may_be_urgent(void)
{
	return (committing ? setting_is_on() : setting_is_immediate()) || labels_may_exist();
}

/*
 * Return an LSN that covers what we drew from a sequence, or none if we only read it or its
 * policy is weaker than "least".  The label is read last, since that can wait for a lock.
 */
static XLogRecPtr
cover(Oid relid, SequenceSync least)
{
	Draw draw = detect_draw(relid);
	Cover result;

	if (draw.evidence == DRAW_NONE || (least != SYNC_OFF && !policy_is_at_least(relid, least)))
		return InvalidXLogRecPtr;

	result = sequence_page_cover(draw, committing);
	needs_commit |= result.needs_commit;
	drew_from_old_file |= result.replaced_file;
	return result.lsn;
}

static bool
is_locked_sequence(Oid relid)
{
	return holds_drawing_lock(relid) && get_rel_relkind(relid) == RELKIND_SEQUENCE;
}

/* Make the values durable that were drawn from those sequences with at least this policy. */
static void
sync_sequences(List *sequences, SequenceSync least)
{
	XLogRecPtr lsn = InvalidXLogRecPtr;
	ListCell *cell;

	if (sequences == NIL)
		return;

	foreach(cell, sequences)
	{
		XLogRecPtr covering = cover(lfirst_oid(cell), least);

		lsn = Max(lsn, covering);
	}
	list_free(sequences);
	wait_until_durable(lsn);
}

static void
sync_transaction(SequenceSync least)
{
	if (!detect_is_read_only())
		sync_sequences(locked_for_drawing(), least);
}

/* These relations need not be sequences. */
static void
sync_urgent_among(const List *relids)
{
	List *sequences = NIL;
	const ListCell *cell;

	foreach(cell, relids)
	{
		if (is_locked_sequence(lfirst_oid(cell)))
			sequences = lappend_oid(sequences, lfirst_oid(cell));
	}
	sync_sequences(sequences, urgent_mode());
}

void
sync_after_draw(Oid relid)
{
	if (policy_is_at_least(relid, urgent_mode()))
		wait_until_durable(cover(relid, SYNC_OFF));
}

/*
 * remote_wal.durable(value, sequence): returns its first argument once what the
 * transaction drew from the sequence, or from any if that is 0, is durable.
 *
 * The value is drawn by the caller's own expression, so every permission check
 * stays the server's and this function needs none.
 */
Datum
remote_wal_durable(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(1);

	if (!OidIsValid(relid))
		sync_transaction(SYNC_OFF);
	else if (is_locked_sequence(relid))
	{
		detect_note_draw(relid);
		wait_until_durable(cover(relid, SYNC_OFF));
	}
	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}

/*
 * Cover the identity columns that a plan filled without durable().  Only a plan from before
 * the database's first label does not list its sequences, and makes us read all our locks.
 */
void
sync_after_writer(const PlannedStmt *plan)
{
	bool relabelled = labels_may_have_changed();

	if ((!relabelled && !identity_plan_lacked_extension()) || IsInParallelMode())
		return;

	labels_try_look_up();
	if (!any_may_be_urgent())
		return;

	if (identity_plan_lists_sequences(plan))
		sync_urgent_among(plan->relationOids);
	else if (relabelled)
		sync_transaction(urgent_mode());
}

static const RangeVar *
copy_target(const Node *statement)
{
	const CopyStmt *copy = (const CopyStmt *) statement;

	return IsA(statement, CopyStmt) && copy->is_from ? copy->relation : NULL;
}

void
sync_before_utility(const Node *statement)
{
	if (copy_target(statement))
		detect_note_writer();
	if (IsA(statement, SecLabelStmt))
		label_before_statement((const SecLabelStmt *) statement);
	database_before_utility(statement);
}

/* COPY fills identity columns without a plan.  From 17 on, a partition's are its root's. */
void
sync_after_copy(const Node *statement)
{
	const RangeVar *target = copy_target(statement);

	if (target && any_may_be_urgent())
	{
		Oid table = RangeVarGetRelid(target, NoLock, true);
		List *sequences = getOwnedSequences(table);
		List *ancestors = get_partition_ancestors(table);

		if (ancestors != NIL)
			sequences = list_concat(sequences, getOwnedSequences(llast_oid(ancestors)));
		sync_urgent_among(sequences);
	}
}

/* For the draws of C code.  "all_done" says that nothing else is running or suspended. */
void
sync_end_statement(bool all_done)
{
	if (unlikely(committing))
		sync_pre_commit(preparing);
	else if (detect_c_code_has_run() && any_may_be_urgent())
	{
		/* Before the wait: if that fails, the next statement must not take it up. */
		if (all_done)
			detect_forget_run();

		/* A parallel worker cannot draw, and a rollback must not wait for a standby. */
		if (IsTransactionState() && !IsInParallelMode() && TransactionBlockStatusCode() != 'E')
			sync_transaction(SYNC_IMMEDIATE);
	}
}

/* A relation is about to be dropped.  A sequence's label goes with it, so we read that now. */
void
sync_before_drop(Oid relid)
{
	if (is_locked_sequence(relid) && get_rel_persistence(relid) != RELPERSISTENCE_TEMP)
	{
		dropped_after_draw = true;
		drew_from_old_file |= policy_is_at_least(relid, SYNC_ON);
	}
}

/* This is for every mode: a wide window may be another session's. */
static void
end_wide_windows(void)
{
	RelFileLocator *created;
	ListCell *cell;

	expiry_end_dropped_files();
	if (smgrGetPendingDeletes(false, &created) == 0)
		return;

	pfree(created);
	foreach(cell, locked_for_drawing_or_altering())
		sequence_page_narrow_if_new(lfirst_oid(cell));
}

void
sync_pre_commit(bool is_prepare)
{
	committing = true;
	preparing = is_prepare;
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
		end_wide_windows();
	if (policy_may_apply())
		sync_transaction(SYNC_ON);

	/*
	 * If the commit were lost, the files that it replaces or drops would be back, so it must
	 * be as durable as the draws from them.  ROLLBACK PREPARED brings them back too.
	 */
	if (drew_from_old_file || (dropped_after_draw && setting_is_on()))
	{
		needs_commit = needs_commit || old_files_exist();
		if (preparing)
			wait_until_durable(old_files_log_positions());
	}
	if (needs_commit)
		setting_raise_commit();
}

void
sync_end_transaction(void)
{
	committing = preparing = false;
	needs_commit = drew_from_old_file = dropped_after_draw = false;
}
