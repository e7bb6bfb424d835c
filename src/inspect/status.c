/*-------------------------------------------------------------------------
 *
 * status.c
 *	  The function behind remote_wal.status.
 *
 * The view adds what the server's own views know: checkpoints, slots and standbys.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "funcapi.h"
#include "utils/pg_lsn.h"

#include "common/result.h"
#include "compat.h"
#include "sidecar/horizon.h"
#include "sidecar/record.h"

enum
{
	COL_RMGR_ID,
	COL_LEVEL_IS_OFF,
	COL_CAPTURING,
	COL_LAST_SIDECAR_LSN,
	COLUMNS
};

SQL_FUNCTION(remote_wal_get_status);

Datum
remote_wal_get_status(PG_FUNCTION_ARGS)
{
	/* Asked first: the horizon is good only if recovery had ended before it. */
	bool in_recovery = RecoveryInProgress();
	Horizon horizon = horizon_read();
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {[COL_LAST_SIDECAR_LSN] = in_recovery};
	TupleDesc tupdesc = result_columns(fcinfo, COLUMNS, COLUMNS);

	values[COL_RMGR_ID] = Int32GetDatum(REMOTE_WAL_RMGR_ID);
	values[COL_LEVEL_IS_OFF] = BoolGetDatum(horizon.level == LEVEL_OFF);
	values[COL_CAPTURING] = Int32GetDatum(horizon.capturing);
	values[COL_LAST_SIDECAR_LSN] = LSNGetDatum(horizon.lsn);

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}
