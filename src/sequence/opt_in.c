/*-------------------------------------------------------------------------
 *
 * opt_in.c
 *	  The procedure remote_wal.publish_sequences().
 *
 * A database "opts in" by calling this procedure.  From then on the positions of its sequences
 * are sent to logical subscribers, as rows of the table remote_wal.sequence_positions.
 *
 * Opting in takes two transactions.  The first creates the table.  From then on every commit
 * finds the table, in publish_is_on(), and writes the rows that its own draws need.  The
 * second writes every sequence's position, which covers the draws of the transactions that
 * found no table.  A single transaction would miss what was drawn between its reading a
 * sequence and its commit.
 *
 * The second transaction locks one sequence at a time, in the mode that a draw uses.  So it
 * blocks no draw, and needs no more locks for many sequences than for one.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "sequence/page.h"
#include "sequence/position_table.h"
#include "sequence/publish.h"

SQL_FUNCTION(remote_wal_publish_sequences);

/* Raise an error unless this caller can opt in, on this server, in this context. */
static void
check_caller(FunctionCallInfo fcinfo)
{
	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be superuser to publish sequences")));
	PreventCommandDuringRecovery("publish_sequences()");
	PreventCommandIfReadOnly("publish_sequences()");
	if (fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) ||
		castNode(CallContext, fcinfo->context)->atomic || IsSubTransaction())
		ereport(ERROR, (errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
						errmsg("publish_sequences() cannot run inside a transaction block"),
						errdetail("It commits the table before it writes the positions."),
						errhint("Send the CALL by itself.")));
	if (wal_level < WAL_LEVEL_LOGICAL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("publishing sequences requires \"wal_level\" = \"logical\""),
						errhint("Set \"wal_level\" to \"logical\", and restart the server.")));
}

/* Run a query, and return the first column of its first row, or NULL if it has no row. */
static char *
first_value(const char *query)
{
	if (SPI_execute(query, false, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", query);
	return SPI_processed > 0 ? SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1) : NULL;
}

/*
 * Raise an error if a subscriber may exist that would be sent the new table unasked, through a
 * publication of all tables or of our schema.  Its apply worker would stop at the first row
 * until the subscriber had the table too.
 */
static void
check_no_subscriber_stops(void)
{
	const char *publication =
		first_value("SELECT pubname FROM pg_publication p"
					" WHERE (puballtables OR EXISTS (SELECT FROM pg_publication_namespace"
					"   WHERE pnpubid = p.oid AND pnnspid = to_regnamespace('" POSITION_SCHEMA
					"')::oid))"
					" AND EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())");

	if (publication)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("publication \"%s\" would send a table that its subscribers may not have",
						publication),
				 errdetail("A subscriber stops applying changes when one arrives for a table that it lacks."),
				 errhint("Run the output of remote_wal.subscriber_sql() on each subscriber, then call remote_wal.publish_sequences(subscribers_ready => true).")));
}

/* Create the table and what goes with it.  The DDL is the same as for a subscriber. */
static void
create_objects(bool subscribers_ready)
{
	int nest_level = NewGUCNestLevel();

	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	set_config_option("client_min_messages", "warning", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	if (!subscribers_ready)
		check_no_subscriber_stops();
	if (SPI_execute(first_value("SELECT remote_wal.subscriber_sql()"), false, 0) < 0)
		elog(ERROR, "could not create the table of sequence positions");
	AtEOXact_GUC(true, nest_level);
}

/*
 * List the OIDs of the database's logged sequences.  Those that are not committed yet count
 * too, because their creator may be committing, have found no table of positions, and so write
 * no row itself.  We therefore read every version of each row of pg_class, and some of the
 * OIDs may be those of dropped sequences.
 */
static List *
all_sequences(void)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);

	/*
	 * A row's new version can land on a page that the scan has passed.  Holding a snapshot keeps
	 * the old version from being pruned before the scan gets to it.
	 */
	Snapshot horizon = RegisterSnapshot(GetCatalogSnapshot(RelationRelationId));
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, SnapshotAny, 0, NULL);
	HeapTuple tuple;
	List *sequences = NIL;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		const FormData_pg_class *relation = (Form_pg_class) GETSTRUCT(tuple);

		if (relation->relkind == RELKIND_SEQUENCE &&
			relation->relpersistence == RELPERSISTENCE_PERMANENT)
			sequences = lappend_oid(sequences, relation->oid);
	}
	systable_endscan(scan);
	UnregisterSnapshot(horizon);
	table_close(catalog, AccessShareLock);

	list_sort(sequences, list_oid_cmp);
	list_deduplicate_oid(sequences);
	return sequences;
}

/*
 * Write one sequence's position.  Taking the lock waits for any transaction that is creating
 * or altering the sequence.  We must see its result, since it may have found no table of
 * positions and so write no row itself.
 */
static void
publish_sequence(Oid relid)
{
	Position position = {0};

	LockRelationOid(relid, RowExclusiveLock);
	if (SearchSysCacheExists1(SEQRELID, ObjectIdGetDatum(relid)))
		sequence_page_position(relid, &position);
	publish_now(&position, NULL);
	UnlockRelationOid(relid, RowExclusiveLock);
}

/* Write every sequence's position. */
static void
publish_all(void)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "remote_wal opt-in", ALLOCSET_DEFAULT_SIZES);
	PositionTable table;
	ListCell *cell;

	/* Open the table here, so that an altered one is reported even if there is no sequence. */
	if (!position_table_open(&table, RowExclusiveLock, true))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("table \"%s.%s\" was dropped concurrently", POSITION_SCHEMA,
							   POSITION_TABLE)));

	foreach(cell, all_sequences())
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		publish_sequence(lfirst_oid(cell));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	position_table_close(&table);
}

/* CALL remote_wal.publish_sequences(subscribers_ready) */
Datum
remote_wal_publish_sequences(PG_FUNCTION_ARGS)
{
	bool subscribers_ready = !PG_ARGISNULL(0) && PG_GETARG_BOOL(0);

	check_caller(fcinfo);
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	if (!OidIsValid(position_table_oid()))
		create_objects(subscribers_ready);
	SPI_commit();
	publish_all();
	SPI_finish();
	PG_RETURN_VOID();
}
