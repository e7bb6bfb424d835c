/*-------------------------------------------------------------------------
 *
 * sequences.c
 *	  The function behind remote_wal.sequences.
 *
 * The view shows where each sequence stands, where it would stand after a crash or a failover,
 * and how far its last WAL record has got.
 *
 * Looking at a sequence writes no WAL and waits for no flush or standby.  We hold
 * AccessShareLock on one sequence at a time, and only while we read it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/rel.h"

#include "common/result.h"
#include "compat.h"
#include "sequence/label.h"
#include "sequence/page.h"
#include "sequence/standbys.h"

enum
{
	COL_LAST_VALUE,
	COL_RESTART_VALUE,
	COL_PAGE_LSN,
	COL_FLUSHED,
	COL_REPLICATED,
	COL_LOG_AHEAD,
	COL_FAILOVER_VALUE,
	COL_SYNC,
	COL_LOG_AHEAD_LIMIT,
	COLUMNS
};

/* How many of those columns version 0.1.0 of the extension declares */
#define COLUMNS_0_1_0 (COL_LOG_AHEAD + 1)

SQL_FUNCTION(remote_wal_get_sequence);

/*
 * Is this a sequence that we may show?  It must not be temporary, and the user needs the
 * privileges that pg_sequences asks for.  From version 0.2.0 of the extension on, the
 * privileges of pg_monitor will do too.  We tell the version by the number of columns that the
 * function was declared with.
 */
static bool
is_readable(Relation rel, TupleDesc columns)
{
	return rel->rd_rel->relkind == RELKIND_SEQUENCE && !RelationUsesLocalBuffers(rel) &&
		   (pg_class_aclcheck(RelationGetRelid(rel), GetUserId(), ACL_SELECT | ACL_USAGE) ==
				ACLCHECK_OK ||
			(columns->natts > COLUMNS_0_1_0 && has_privs_of_role(GetUserId(), ROLE_PG_MONITOR)));
}

/* Fill in the columns that come from the sequence's label. */
static void
describe_label(Relation rel, Datum *values, bool *nulls)
{
	Label label = label_of(RelationGetRelid(rel));

	values[COL_SYNC] = CStringGetTextDatum(label.sync == SYNC_IMMEDIATE ? "immediate" : "on");
	nulls[COL_SYNC] = label.sync == SYNC_OFF;
	values[COL_LOG_AHEAD_LIMIT] = Int32GetDatum(label.log_ahead);
	nulls[COL_LOG_AHEAD_LIMIT] = label.log_ahead == NO_LOG_AHEAD_LIMIT;
}

/*
 * Fill in the columns that come from the sequence's page.  Those that do not apply to an
 * unlogged sequence, or to a standby, stay null.
 */
static void
describe(Relation rel, Datum *values, bool *nulls)
{
	SequenceState state = sequence_page_state(rel);
	bool in_recovery = RecoveryInProgress();
	bool replayed;
	XLogRecPtr redo;
	TimeLineID tli;

	values[COL_LAST_VALUE] = Int64GetDatum(state.last_value);
	nulls[COL_LAST_VALUE] = !state.is_called;
	if (!RelationIsPermanent(rel))
		return;

	/*
	 * Crash recovery replays the page's last record if it is after the redo point.
	 * Otherwise recovery finds the page as it is now.
	 */
	GetOldestRestartPoint(&redo, &tli);
	replayed = state.lsn > redo && !in_recovery;
	values[COL_RESTART_VALUE] = Int64GetDatum(replayed ? state.logged_value : state.last_value);
	nulls[COL_RESTART_VALUE] = !state.is_called;
	values[COL_FAILOVER_VALUE] = Int64GetDatum(in_recovery ? state.last_value : state.logged_value);
	nulls[COL_FAILOVER_VALUE] = !state.is_called;
	values[COL_PAGE_LSN] = LSNGetDatum(state.lsn);
	nulls[COL_PAGE_LSN] = false;
	values[COL_LOG_AHEAD] = Int32GetDatum(state.window);
	nulls[COL_LOG_AHEAD] = state.window < 0;
	if (in_recovery)
		return;

	values[COL_FLUSHED] = BoolGetDatum(!XLogNeedsFlush(state.lsn));
	nulls[COL_FLUSHED] = false;
	values[COL_REPLICATED] = BoolGetDatum(standbys_have_replica(state.lsn, &nulls[COL_REPLICATED]));
}

/*
 * SQL function: return one sequence's row of the view.  Every column is null if the
 * sequence is gone or the user may not see it.
 */
Datum
remote_wal_get_sequence(PG_FUNCTION_ARGS)
{
	Datum values[COLUMNS] = {0};
	bool nulls[COLUMNS];
	TupleDesc tupdesc = result_columns(fcinfo, COLUMNS_0_1_0, COLUMNS);
	Relation rel;

	memset(nulls, true, sizeof(nulls));

	/* The sequence may have been dropped since the view's scan saw it. */
	rel = try_relation_open(PG_GETARG_OID(0), AccessShareLock);
	if (rel)
	{
		if (is_readable(rel, tupdesc))
		{
			describe_label(rel, values, nulls);

			/* A standby has no page of an unlogged sequence. */
			if (RelationIsPermanent(rel) || !RecoveryInProgress())
				describe(rel, values, nulls);
		}
		relation_close(rel, AccessShareLock);
	}

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}
