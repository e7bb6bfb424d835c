/*-------------------------------------------------------------------------
 *
 * safety.c
 *	  The function behind remote_wal.safety.
 *
 * The view says whether each sequence's values stay unique through a crash, through a failover
 * too, or through neither.  It gives the worst case over all roles that can log in.  Most of
 * the answer is the same for every sequence, and is worked out once for each query.  The rest
 * comes from the sequence's catalog rows and its label.
 *
 * No sequence is opened or locked, so the view waits for no migration and holds none up.  It
 * writes nothing, and works on a standby, where it says what would hold after promotion.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "common/result.h"
#include "compat.h"
#include "inspect/role_reasons.h"
#include "inspect/standby_reasons.h"
#include "sequence/label.h"

enum
{
	COL_SURVIVES,
	COL_REASONS,
	COL_ENFORCED,
	COL_PUBLISHED,
	COLUMNS
};

/* What holds for all sequences of this database */
typedef struct DatabaseSafety
{
	TupleDesc columns;
	RoleReasons roles;
	List *standby_reasons;
	bool is_published;
} DatabaseSafety;

SQL_FUNCTION(remote_wal_get_safety);

/* Return what holds for all sequences, which the first call in a query works out. */
static const DatabaseSafety *
database_safety(FunctionCallInfo fcinfo)
{
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		DatabaseSafety *safety = palloc(sizeof(DatabaseSafety));
		int nest_level = NewGUCNestLevel();

		/*
		 * standby_reasons() runs SQL, and so needs a safe search_path.  We set it here, once,
		 * since a SET clause on the function would set it again for every sequence.
		 */
		set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
		safety->columns = BlessTupleDesc(result_columns(fcinfo, COLUMNS, COLUMNS));
		safety->roles = role_reasons();
		safety->is_published = positions_are_published();
		safety->standby_reasons = standby_reasons(safety->is_published);
		AtEOXact_GUC(true, nest_level);

		fcinfo->flinfo->fn_extra = safety;
		MemoryContextSwitchTo(caller);
	}
	return fcinfo->flinfo->fn_extra;
}

static Datum
text_array(const List *strings)
{
	Datum *items = palloc(list_length(strings) * sizeof(Datum));
	const ListCell *cell;

	foreach(cell, strings)
		items[foreach_current_index(cell)] = CStringGetTextDatum(lfirst(cell));
	return PointerGetDatum(construct_array(items, list_length(strings), TEXTOID, -1, false,
										   TYPALIGN_INT));
}

/* SQL function: return the view's row for a sequence, given whether it is logged and cycles. */
Datum
remote_wal_get_safety(PG_FUNCTION_ARGS)
{
	const DatabaseSafety *safety = database_safety(fcinfo);
	Label label = label_of(PG_GETARG_OID(0));
	const char *survives;
	List *reasons = NIL;
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};

	/* For these reasons a value can come back even without a failover. */
	if (!PG_GETARG_BOOL(1))
		reasons = lappend(reasons, "unlogged sequences start again after a crash");
	if (PG_GETARG_BOOL(2))
		reasons = lappend(reasons, "cycle is set, so values repeat on purpose");
	if (label.sync == SYNC_OFF)
		reasons = list_concat(reasons, safety->roles.unprotected);
	survives = reasons == NIL ? "crash" : "nothing";

	if (label.commit == NO_FLOOR)
		reasons = list_concat(reasons, safety->roles.local);
	reasons = list_concat(reasons, safety->standby_reasons);

	values[COL_SURVIVES] = CStringGetTextDatum(reasons == NIL ? "failover" : survives);
	values[COL_REASONS] = text_array(reasons);
	values[COL_ENFORCED] = BoolGetDatum(label.sync != SYNC_OFF && label.commit != NO_FLOOR);
	values[COL_PUBLISHED] = BoolGetDatum(safety->is_published);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(safety->columns, values, nulls)));
}
