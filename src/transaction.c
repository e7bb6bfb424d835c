/*-------------------------------------------------------------------------
 *
 * transaction.c
 *	  The transaction callbacks, which fix the order of the parts at commit and abort.
 *
 * Before a commit, our callback writes the pending sidecars and waits until the sequence values
 * that the transaction drew are durable.  After a commit or an abort, it resets each part of
 * the library.
 *
 * That wait can fail, and so can writing a row of sequence_positions for logical subscribers.
 * Both must therefore come before another library, such as postgres_fdw, commits its side of
 * the transaction.  The server runs callbacks newest first, and a library can register its own
 * at any time.  So we register ours again whenever another may have been added.
 *
 * Taking a callback off the server's list is safe only while that list is not being run, and a
 * callback can itself run statements.  Where we cannot tell whether the list is being run, we
 * add a registration and leave the old ones.  Our callback can therefore be called several
 * times for one event.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "command/announce.h"
#include "common/held_locks.h"
#include "sequence/detect.h"
#include "sequence/fmgr_wrappers.h"
#include "sequence/label.h"
#include "sequence/sync.h"
#include "sidecar/batch.h"
#include "transaction.h"
#include "wal/settings.h"

/* How many times our callback is on the server's list */
static int registrations;

/* Has one of those registrations already done this transaction's pre-commit work? */
static bool pre_commit_done;

/* The foreign data wrappers that we have registered ahead of, each known by one of its functions */
static List *overtaken;

/*
 * Like "overtaken", for the foreign data wrappers that we found from the locks after a COPY or
 * TRUNCATE.  A lock does not prove that the table has been used, so its foreign data wrapper
 * may not have registered a callback yet.  This list is separate so that a later INSERT still
 * makes us register again.
 */
static List *overtaken_by_lock;

/* Has a COPY or TRUNCATE run in this transaction since we last looked at the locks? */
static bool locks_to_check;

/* The resource owner of the subtransaction that is aborting, or NULL */
static ResourceOwner aborting_owner;

/* Do the parts' work before a commit, and reset them when the transaction has ended. */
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

			/* The batch goes first, so that no page stays pinned through a wait for a standby. */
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
			aborting_owner = NULL;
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

/*
 * Write the batch once an aborting subtransaction has released its buffers.  Until then it may
 * still have a page locked, on PostgreSQL 19.  We would then wait for our own lock for ever, or
 * deadlock with a backend that has one of the batch's pages locked and wants ours.  We cannot
 * write any later either, since the batch needs the subtransaction's locks on relations and its
 * list of files to remove, which are still there in this phase.
 */
static void
release_callback(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	if (CurrentResourceOwner == aborting_owner && phase == RESOURCE_RELEASE_BEFORE_LOCKS)
	{
		aborting_owner = NULL;
		batch_abort_subtransaction(GetCurrentSubTransactionId());
	}
}

/*
 * Note which subtransaction aborts.  The release callback runs for every resource owner, so only
 * a backend that uses subtransactions registers it.
 */
static void
subtransaction_callback(SubXactEvent event, SubTransactionId subid, SubTransactionId parent,
						void *arg)
{
	static bool release_callback_registered;

	if (event == SUBXACT_EVENT_START_SUB && !release_callback_registered)
	{
		RegisterResourceReleaseCallback(release_callback, NULL);
		release_callback_registered = true;
	}
	else if (event == SUBXACT_EVENT_ABORT_SUB)
		aborting_owner = CurTransactionResourceOwner;
}

static void
register_callback(void)
{
	RegisterXactCallback(transaction_callback, NULL);
	registrations++;
}

/*
 * Make our callback the newest, so that it runs first.  Call this only when a statement
 * returns to the client, because only then is the server's list sure not to be running.
 */
void
transaction_go_first(void)
{
	if (!sync_may_fail_commit())
		return;

	/*
	 * We cannot be left with no callback: registering reuses the memory that we free here, and
	 * so cannot fail.
	 */
	for (; registrations > 0; registrations--)
		UnregisterXactCallback(transaction_callback, NULL);
	register_callback();
}

/* Register our callback again, unless we have already done so for this foreign data wrapper. */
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

/* Register our callback ahead of the foreign data wrappers of these result relations. */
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
 * Register our callback ahead of those of the foreign data wrappers that an executor has
 * written through.  A procedure or a deferred trigger can make a session's first write to a
 * foreign table, and then commit before any statement has returned to the client and called
 * transaction_go_first().
 */
void
transaction_go_before_foreign_tables(const EState *estate)
{
	go_before_fdws_of(estate->es_opened_result_relations);
	go_before_fdws_of(estate->es_tuple_routing_result_relations);
}

/*
 * COPY and TRUNCATE write to foreign tables without an executor, so only their locks show
 * which foreign data wrappers they used.  Call this after each utility statement that does not
 * return to the client.  Reading the locks is put off until a sequence may need a wait.
 */
void
transaction_after_nested_utility(NodeTag statement)
{
	List *tables;
	ListCell *cell;

	locks_to_check |= statement == T_CopyStmt || statement == T_TruncateStmt;
	if (!locks_to_check || !sync_may_fail_commit() || !IsTransactionState())
		return;

	locks_to_check = false;
	tables = locked_foreign_tables();
	foreach(cell, tables)
	{
		const ForeignServer *server = GetForeignServer(GetForeignServerIdByRelId(lfirst_oid(cell)));
		Oid handler = GetForeignDataWrapper(server->fdwid)->fdwhandler;

		if (OidIsValid(handler))
			go_before_fdw(GetFdwRoutine(handler), &overtaken_by_lock);
	}
	list_free(tables);
}

void
transaction_init(void)
{
	register_callback();
	RegisterSubXactCallback(subtransaction_callback, NULL);
}
