/*-------------------------------------------------------------------------
 *
 * transaction.c
 *	  The transaction callback, which fixes the order of the parts at commit.
 *
 * The wait for a standby can fail, so it must come before another library commits
 * its side of the transaction.  Callbacks run newest first, and libraries register
 * theirs at any time, so we register ours again.
 *
 * Taking a callback off the server's list is safe only when that list is not being
 * run, and a callback can run statements.  Where we cannot tell, we only add one.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "utils/memutils.h"

#include "command/announce.h"
#include "common/held_locks.h"
#include "sequence/detect.h"
#include "sequence/fmgr_wrappers.h"
#include "sequence/policy.h"
#include "sequence/sync.h"
#include "sidecar/batch.h"
#include "transaction.h"
#include "wal/settings.h"

static int registrations;
static bool pre_commit_done;

/* A callback of each foreign data wrapper that we have registered ahead of */
static List *overtaken;

/*
 * The same for COPY and TRUNCATE.  A lock does not prove that the wrapper has been used,
 * so these must not keep a later INSERT from registering again.
 */
static List *overtaken_by_lock;

/* Has a COPY or TRUNCATE run in this transaction since we last looked at the locks? */
static bool locks_to_check;

static void
transaction_callback(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
			if (pre_commit_done)
				break;
			pre_commit_done = true;

			/* In this order, so that no page stays pinned through a wait for a standby. */
			batch_pre_commit();
			sync_pre_commit(event == XACT_EVENT_PRE_PREPARE);
			break;

		case XACT_EVENT_PARALLEL_PRE_COMMIT:
			break;

		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PREPARE:
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PARALLEL_ABORT:
			pre_commit_done = locks_to_check = false;
			batch_end_transaction();
			command_end_transaction();
			label_end_transaction();
			wal_settings_end_transaction();
			sync_end_transaction();
			detect_end_transaction();
			fmgr_wrappers_end_transaction();
			break;
	}
}

static void
subtransaction_callback(SubXactEvent event, SubTransactionId subid, SubTransactionId parent,
						void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		batch_abort_subtransaction(subid);
}

static void
register_callback(void)
{
	RegisterXactCallback(transaction_callback, NULL);
	registrations++;
}

/* Only for the end of the client's own statement */
void
transaction_go_first(void)
{
	if (!policy_may_apply())
		return;

	/* The last one's memory serves for the new one, so that cannot fail. */
	for (; registrations > 0; registrations--)
		UnregisterXactCallback(transaction_callback, NULL);
	register_callback();
}

/* Register our callback again, unless the list shows that we did so for this wrapper. */
static void
go_before_fdw(const FdwRoutine *routine, List **done)
{
	if (!list_member_ptr(*done, (void *) routine->BeginForeignScan))
	{
		MemoryContext context = MemoryContextSwitchTo(TopMemoryContext);

		register_callback();
		*done = lappend(*done, (void *) routine->BeginForeignScan);
		MemoryContextSwitchTo(context);
	}
}

static void
go_before_fdws_of(const List *result_relations)
{
	const ListCell *cell;

	foreach(cell, result_relations)
	{
		const FdwRoutine *routine = ((const ResultRelInfo *) lfirst(cell))->ri_FdwRoutine;

		if (routine)
			go_before_fdw(routine, &overtaken);
	}
}

/*
 * A procedure or a deferred trigger can make a session's first write to a foreign
 * table, and then commit before any statement of the client's has ended.
 */
void
transaction_go_before_foreign_tables(const EState *estate)
{
	go_before_fdws_of(estate->es_opened_result_relations);
	go_before_fdws_of(estate->es_tuple_routing_result_relations);
}

/*
 * COPY and TRUNCATE write to foreign tables without an executor, so only their locks show
 * which wrappers they used.  This is called after each utility statement that the client
 * did not send itself.  Reading the locks is put off until a sequence may need a wait.
 */
void
transaction_after_nested_utility(NodeTag statement)
{
	List *tables;
	ListCell *cell;

	locks_to_check |= statement == T_CopyStmt || statement == T_TruncateStmt;
	if (!locks_to_check || !policy_may_apply() || !IsTransactionState())
		return;

	locks_to_check = false;
	tables = locked_foreign_tables();
	foreach(cell, tables)
	{
		ForeignDataWrapper *wrapper =
			GetForeignDataWrapper(GetForeignServer(GetForeignServerIdByRelId(lfirst_oid(cell)))
									  ->fdwid);

		if (OidIsValid(wrapper->fdwhandler))
			go_before_fdw(GetFdwRoutine(wrapper->fdwhandler), &overtaken_by_lock);
	}
	list_free(tables);
}

void
transaction_init(void)
{
	register_callback();
	RegisterSubXactCallback(subtransaction_callback, NULL);
}
