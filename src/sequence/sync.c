/*-------------------------------------------------------------------------
 *
 * sync.c
 *	  When drawn values are made durable.
 *
 * This file makes a backend wait until the values that it drew from sequences cannot be handed
 * out again after a crash or a failover.  When it waits depends on each sequence's policy: the
 * stricter of remote_wal.sequence_sync and the sequence's security label (policy.c).
 *
 * Under the mode "on", a transaction's draws are durable before it commits.  Under
 * "immediate", a draw is durable before nextval() returns or, if we cannot see it that early,
 * when its statement ends.  Our hooks call this file at those moments.  It asks detect.c what
 * was drawn, page.c for an LSN that covers the drawn values, and standby_wait.c to wait for
 * that LSN.  At commit it also has publish.c cover the draws for logical subscribers.
 *
 * We wait before the commit record is written, and do not rely on that record's own flush.  A
 * transaction may have no commit record, or an asynchronous one, and a commit whose wait for a
 * standby is cancelled still succeeds.
 *
 * All state is private to the backend and lasts for one transaction.  During a wait we hold
 * the RowExclusiveLock that each draw took on its sequence, but no page lock.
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
#include "common/insert_lsn.h"
#include "compat.h"
#include "sequence/database_copy.h"
#include "sequence/detect.h"
#include "sequence/identity_plan.h"
#include "sequence/label.h"
#include "sequence/old_files.h"
#include "sequence/page.h"
#include "sequence/policy.h"
#include "sequence/position_table.h"
#include "sequence/publish.h"
#include "sequence/renames.h"
#include "sequence/settings.h"
#include "sequence/standby_wait.h"
#include "sequence/sync.h"
#include "sequence/window_expiry.h"

/*
 * Has sync_pre_commit() been called?  Other libraries' pre-commit callbacks run after ours and
 * may still draw, and such a draw cannot leave its wait to the commit.
 */
static bool committing;

/* The commit is that of PREPARE TRANSACTION, and can yet be rolled back. */
static bool preparing;

/*
 * Some draws are safe only if this transaction's commit record survives, as when the
 * transaction made the sequence's file.  The commit must then be raised; see raise_commit().
 */
static bool needs_commit;

/* Protected draws may have come from a file that this transaction replaced or dropped. */
static bool drew_from_old_file;

/*
 * The transaction dropped a sequence that it may have drawn from.  We note that even if the
 * draws are not protected, because turning sequence_sync on before the commit would protect
 * them.
 */
static bool dropped_after_draw;

/*
 * A sequence's security label can set a "floor", the least commit level for its draws.  This
 * is the highest floor among the sequences drawn from.  A raised commit must reach it.
 */
static SyncCommitLevel commit_floor;

/*
 * The highest floor in the labels of the dropped sequences, protected or not.  It is added to
 * commit_floor if sequence_sync is on by the time of the commit.
 */
static SyncCommitLevel dropped_floor;

/*
 * The LSNs that must become durable, by the floor that their sequences' labels set.  They are
 * kept apart so that one sequence's floor does not make another's draws wait for a standby.
 */
typedef struct Needs
{
	XLogRecPtr lsn[SYNCHRONOUS_COMMIT_REMOTE_FLUSH + 1];
} Needs;

SQL_FUNCTION(remote_wal_durable);

/*
 * Return the weakest sequence_sync mode that must wait now.  Normally only "immediate"
 * does.  Once our pre-commit callback has run there is no later chance, so "on" must too.
 */
static SequenceSync
urgent_mode(void)
{
	return committing ? SYNC_ON : SYNC_IMMEDIATE;
}

/*
 * Might sync_pre_commit() wait for something, or fail?  If so, transaction.c must keep our
 * callback ahead of other libraries'.  This reads no catalog.
 */
bool
sync_may_fail_commit(void)
{
	return policy_may_apply() || position_table_may_exist();
}

/* Might any sequence have a policy that reaches urgent_mode()?  This reads no catalog. */
static bool
any_may_be_urgent(void)
{
	return (committing ? setting_is_on() : setting_is_immediate()) || labels_may_exist();
}

/*
 * Note that the draws from a sequence need this LSN to be durable.  An invalid LSN adds no
 * wait, but the sequence's floor still counts for a raised commit.
 */
static void
add_need(Needs *needs, Oid relid, XLogRecPtr lsn)
{
	SyncCommitLevel floor = policy_commit_floor(relid);

	needs->lsn[floor] = Max(needs->lsn[floor], lsn);
	commit_floor = Max(commit_floor, floor);
}

/* Wait for each LSN at its own floor.  The strictest wait often satisfies the others. */
static void
wait_for_needs(const Needs *needs)
{
	for (int floor = SYNCHRONOUS_COMMIT_REMOTE_FLUSH; floor >= NO_FLOOR; floor--)
	{
		if (!XLogRecPtrIsInvalid(needs->lsn[floor]))
			wait_until_durable(needs->lsn[floor], floor);
	}
}

/*
 * Return an LSN that covers a draw, and note whether the draw also depends on our commit
 * record.  If "position" is not NULL, sequence_page_cover() fills it in.
 */
static XLogRecPtr
cover_draw(Draw draw, Position *position)
{
	Cover result = sequence_page_cover(draw, committing, position);

	needs_commit |= result.needs_commit;
	drew_from_old_file |= result.replaced_file;
	return result.lsn;
}

/*
 * Add what we drew from a sequence to *needs, unless we only read the sequence or its policy
 * is weaker than "least".  SYNC_OFF accepts any policy.  We ask for the policy only if there
 * may have been a draw, because reading the sequence's label can wait for a lock on
 * pg_seclabel.
 */
static void
cover(Needs *needs, Oid relid, SequenceSync least)
{
	Draw draw = detect_draw(relid);

	if (draw.evidence != DRAW_NONE && (least == SYNC_OFF || policy_is_at_least(relid, least)))
		add_need(needs, relid, cover_draw(draw, NULL));
}

/* Make the draws from one sequence durable, whatever its policy. */
static void
sync_sequence(Oid relid)
{
	Needs needs = {0};

	cover(&needs, relid, SYNC_OFF);
	wait_for_needs(&needs);
}

/* Is this relation a sequence on which we hold RowExclusiveLock, as every draw does? */
static bool
is_locked_sequence(Oid relid)
{
	return holds_drawing_lock(relid) && get_rel_relkind(relid) == RELKIND_SEQUENCE;
}

/*
 * Make the draws from the listed sequences durable, leaving out any sequence whose policy is
 * weaker than "least".  All are covered before we wait, so that they share the wait.  The list
 * is freed.
 */
static void
sync_sequences(List *sequences, SequenceSync least)
{
	Needs needs = {0};
	ListCell *cell;

	if (sequences == NIL)
		return;

	foreach(cell, sequences)
		cover(&needs, lfirst_oid(cell), least);
	list_free(sequences);
	wait_for_needs(&needs);
}

/* Make the transaction's draws durable, from every sequence whose policy is at least "least". */
static void
sync_transaction(SequenceSync least)
{
	if (!detect_is_read_only())
		sync_sequences(locked_for_drawing(), least);
}

/*
 * Do what sync_transaction(SYNC_ON) does, in a database that publishes positions.  There every
 * draw, whatever its policy, needs a row of remote_wal.sequence_positions that covers it, and
 * a protected draw also waits for that row's commit to be durable.  The two jobs share one
 * function so that the backend's locks, and each sequence's page, are read only once.
 */
static pg_noinline void
sync_and_publish(void)
{
	bool has_xid = TransactionIdIsValid(GetTopTransactionIdIfAny());
	Needs needs = {0};
	List *sequences;
	ListCell *cell;

	if (detect_is_read_only())
		return;

	renames_pre_commit();
	sequences = locked_for_drawing();
	foreach(cell, sequences)
	{
		Draw draw = detect_draw(lfirst_oid(cell));
		bool is_protected = draw.evidence != DRAW_NONE && policy_is_at_least(draw.relid, SYNC_ON);
		XLogRecPtr covering = InvalidXLogRecPtr;
		XLogRecPtr row_lsn;
		Position position;

		/*
		 * A sequence that we saw only being read may still have been moved by setval(), which
		 * has no wrapper.  setval() assigns an XID, so with an XID we read the position of
		 * such a sequence too.
		 */
		position.is_published = false;
		if (is_protected)
			covering = cover_draw(draw, &position);
		else if (draw.evidence != DRAW_NONE || has_xid)
			sequence_page_position(draw.relid, &position);

		row_lsn = publish_check(&position, &draw, is_protected);
		if (is_protected)
			add_need(&needs, draw.relid, Max(covering, row_lsn));
	}
	list_free(sequences);

	wait_for_needs(&needs);
	needs_commit |= publish_write(preparing);
}

/*
 * Make the draws from these relations durable if their policy reaches urgent_mode().  The list
 * may include relations that are not sequences, or that we did not draw from.
 */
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

/*
 * Our wrapper of nextval() has drawn a value.  Wait until the value is durable, unless the
 * sequence's policy lets us leave that to the commit.
 */
void
sync_after_draw(Oid relid)
{
	if (policy_is_at_least(relid, urgent_mode()))
		sync_sequence(relid);
}

/*
 * remote_wal.durable(value, sequence): returns its first argument once the transaction's draws
 * from the sequence are durable.  A sequence of 0 stands for all sequences.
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
		sync_sequence(relid);
	}
	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}

/*
 * A plan that can fill an identity column has run.  Under "immediate", identity_plan.c should
 * have put durable() around the column's default.  It cannot have if the database lacks the
 * extension, or if the sequence got its label after the plan was made.  In those cases, make
 * the values durable now.  Nothing can draw in parallel mode, so there is nothing to do there.
 *
 * identity_plan.c adds the sequences to the relationOids of a plan that it has searched.  It
 * searches no plan while "immediate" cannot apply, as before the database's first label.  For
 * such a plan we go through all of the backend's locks.
 */
void
sync_after_writing_statement(const PlannedStmt *plan)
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

/* Return the table that the statement fills if it is COPY FROM, and otherwise NULL. */
static const RangeVar *
copy_target(const Node *statement)
{
	const CopyStmt *copy = (const CopyStmt *) statement;

	return IsA(statement, CopyStmt) && copy->is_from ? copy->relation : NULL;
}

/* Let the sequence code see a utility statement before the server runs it. */
void
sync_before_utility(const Node *statement)
{
	if (copy_target(statement))
		detect_note_writing_statement();
	if (IsA(statement, SecLabelStmt))
		label_before_statement((const SecLabelStmt *) statement);
	database_before_utility(statement);
}

/*
 * Make the identity values that COPY FROM drew durable, if their policy reaches urgent_mode().
 * COPY has no plan to put durable() in.  From PostgreSQL 17 on, a partition uses the identity
 * sequences of its root table, so we include the root's sequences.
 */
void
sync_after_copy(const Node *statement)
{
	const RangeVar *target = copy_target(statement);

	if (target && any_may_be_urgent())
	{
		Oid table = RangeVarGetRelid(target, NoLock, true);
		List *sequences;
		List *ancestors;

		/*
		 * The name may no longer lead to the table that COPY filled: a trigger may have
		 * changed search_path, or another session may have renamed the schema.  Then we go
		 * through all of the backend's locks.
		 */
		if (!OidIsValid(table) || !holds_drawing_lock(table))
		{
			sync_transaction(urgent_mode());
			return;
		}

		sequences = getOwnedSequences(table);
		ancestors = get_partition_ancestors(table);
		if (ancestors != NIL)
			sequences = list_concat(sequences, getOwnedSequences(llast_oid(ancestors)));
		sync_urgent_among(sequences);
	}
}

/*
 * A statement has ended.  C code may have drawn in it without passing through a wrapper, so
 * make such draws durable if their policy is "immediate".  If another library's callback ran
 * the statement after sync_pre_commit(), call that function again for the new draws.
 * "all_done" says that no other statement is running or suspended.
 */
void
sync_end_statement(bool all_done)
{
	if (unlikely(committing))
		sync_pre_commit(preparing);
	else if (detect_c_code_has_run() && any_may_be_urgent())
	{
		/*
		 * Clear the note that C code ran before we wait.  Otherwise, if the wait failed, the
		 * next statement would repeat it.
		 */
		if (all_done)
			detect_forget_run();

		/*
		 * Nothing can draw in parallel mode.  A transaction that has failed (status 'E') is
		 * about to roll back, and a rollback must not wait for a standby.
		 */
		if (IsTransactionState() && !IsInParallelMode() && TransactionBlockStatusCode() != 'E')
			sync_transaction(SYNC_IMMEDIATE);
	}
}

/*
 * A relation is about to be dropped.  If it is a sequence that we may have drawn from, note
 * that for sync_pre_commit(), because losing the commit would bring the sequence back.  The
 * sequence's label is dropped with it, so we read the policy now.
 */
void
sync_before_drop(Oid relid)
{
	if (is_locked_sequence(relid) && get_rel_persistence(relid) != RELPERSISTENCE_TEMP)
	{
		SyncCommitLevel floor = policy_commit_floor(relid);
		Label label = label_in_force(relid);

		dropped_after_draw = true;
		drew_from_old_file |= policy_is_at_least(relid, SYNC_ON);
		commit_floor = Max(commit_floor, floor);
		dropped_floor = Max(dropped_floor, label.commit);
	}
}

/*
 * Before the commit, end the wide windows on the files that this transaction drops or has
 * made; window_expiry.c explains why.  This is done even if sequence_sync is off.  Another
 * session may have widened the window on a file that we drop, or on one whose log_cnt ALTER
 * SEQUENCE copied to our new file.
 */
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

/*
 * Raise synchronous_commit, so that the commit record becomes as durable as a draw.  The
 * server's wait for that record cannot end in an error, and so cannot obey sequence_timeout.
 * If a timeout is set, we therefore first wait for all the WAL written so far.  That wait can
 * fail, and does if the standbys are not keeping up.
 */
static void
raise_commit(void)
{
	if (setting_timeout_ms() > 0)
		wait_until_durable(inserted_upto(), commit_floor);
	setting_raise_commit(commit_floor);
}

/*
 * Make the transaction's draws durable before its commit or prepare record is written.  An
 * error here still aborts the transaction.  If some draws depend on the commit record
 * itself, raise synchronous_commit for it.
 */
void
sync_pre_commit(bool is_prepare)
{
	committing = true;
	preparing = is_prepare;
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
		end_wide_windows();
	if (publish_is_on())
		sync_and_publish();
	else if (policy_may_apply())
		sync_transaction(SYNC_ON);

	/* sequence_sync may have been turned on since the drop, and protects earlier draws too. */
	if (dropped_after_draw && setting_is_on())
	{
		drew_from_old_file = true;
		commit_floor = Max(commit_floor, dropped_floor);
	}

	/*
	 * If the commit record were lost, the files that the transaction replaced or dropped would
	 * be back, and the values drawn from them could repeat.  So the commit record must be as
	 * durable as a draw.  ROLLBACK PREPARED brings the files back too, so before a PREPARE we
	 * also log their positions and wait for those records.
	 */
	if (drew_from_old_file)
	{
		needs_commit = needs_commit || old_files_exist();
		if (preparing)
			wait_until_durable(old_files_log_positions(), commit_floor);
	}
	if (needs_commit)
		raise_commit();
}

void
sync_end_transaction(void)
{
	committing = preparing = false;
	needs_commit = drew_from_old_file = dropped_after_draw = false;
	commit_floor = dropped_floor = NO_FLOOR;
	publish_end_transaction();
	renames_end_transaction();
}
