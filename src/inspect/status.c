/*-------------------------------------------------------------------------
 *
 * status.c
 *	  The functions behind remote_wal.status.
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
#include "common/worker_latch.h"
#include "compat.h"
#include "wal/sidecar_record.h"
#include "wal/writers.h"

enum
{
	COL_RMGR_ID,
	COL_LEVEL_IS_OFF,
	COL_CAPTURING,
	COL_LAST_SIDECAR_LSN,
	COLUMNS
};

enum
{
	MODE_LEVEL_IS_OFF,
	MODE_LOG_COMMANDS,
	MODE_DRY_RUN,
	MODE_WORKER_PID,
	MODE_COLUMNS
};

SQL_FUNCTION(remote_wal_get_status);
SQL_FUNCTION(remote_wal_get_mode);

Datum
remote_wal_get_status(PG_FUNCTION_ARGS)
{
	/* Asked first: the horizon is good only if recovery had ended before it. */
	bool in_recovery = RecoveryInProgress();
	WritersStatus horizon = writers_status();
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {[COL_LAST_SIDECAR_LSN] = in_recovery};
	TupleDesc tupdesc = result_columns(fcinfo, COLUMNS, COLUMNS);

	values[COL_RMGR_ID] = Int32GetDatum(REMOTE_WAL_RMGR_ID);
	/* This is all that 0.1.0's view goes by, and other databases may log commands. */
	values[COL_LEVEL_IS_OFF] = BoolGetDatum(!wal_settings_write_records(horizon.mode));
	values[COL_CAPTURING] = Int32GetDatum(horizon.capturing);
	values[COL_LAST_SIDECAR_LSN] = LSNGetDatum(horizon.lsn);

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}

Datum
remote_wal_get_mode(PG_FUNCTION_ARGS)
{
	TupleDesc tupdesc = result_columns(fcinfo, MODE_COLUMNS, MODE_COLUMNS);
	WalSettings mode = writers_settings();
	int worker_pid = worker_latch_pid();
	Datum values[MODE_COLUMNS] = {
		[MODE_LEVEL_IS_OFF] = BoolGetDatum(mode.level == LEVEL_OFF),
		[MODE_LOG_COMMANDS] = BoolGetDatum(mode.log_commands),
		[MODE_DRY_RUN] = BoolGetDatum(mode.dry_run),
		[MODE_WORKER_PID] = Int32GetDatum(worker_pid),
	};
	bool nulls[MODE_COLUMNS] = {[MODE_WORKER_PID] = worker_pid == 0};

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}
