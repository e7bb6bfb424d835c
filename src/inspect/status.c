/*-------------------------------------------------------------------------
 *
 * status.c
 *	  The functions behind remote_wal.status.
 *
 * The view says whether the library can be removed, which it can once nobody will write or
 * replay a record of ours.  These functions report the settings, the transactions that may
 * still write our records ("writers"), and an LSN that none of our records ends after.  The
 * view's SQL compares that LSN with the last checkpoint, the slots and the standbys.
 *
 * The settings shown are those in force for the cluster, not this backend's.  wal/writers.c
 * explains how the settings and the writers are read without a lock.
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
	SETTINGS_LEVEL_IS_OFF,
	SETTINGS_LOG_COMMANDS,
	SETTINGS_DRY_RUN,
	SETTINGS_WORKER_PID,
	SETTINGS_LOG_USERS,
	SETTINGS_COLUMNS
};

/* How many of those columns version 0.2.0 of the extension declares */
#define SETTINGS_COLUMNS_0_2_0 (SETTINGS_WORKER_PID + 1)

SQL_FUNCTION(remote_wal_get_status);
SQL_FUNCTION(remote_wal_get_mode);

/*
 * SQL function: return what decides whether the library can be removed.  last_sidecar_lsn is
 * null on a standby, which cannot know what its primary will still send.
 */
Datum
remote_wal_get_status(PG_FUNCTION_ARGS)
{
	/*
	 * Ask this first: the LSN from writers_status() is valid only if recovery ended before we
	 * read it.
	 */
	bool in_recovery = RecoveryInProgress();
	WritersStatus status = writers_status();
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {[COL_LAST_SIDECAR_LSN] = in_recovery};
	TupleDesc tupdesc = result_columns(fcinfo, COLUMNS, COLUMNS);

	values[COL_RMGR_ID] = Int32GetDatum(REMOTE_WAL_RMGR_ID);
	/*
	 * Despite its name, this column is true only if log_commands is off too. 0.1.0's view
	 * goes by this column alone, and other databases may log commands.
	 */
	values[COL_LEVEL_IS_OFF] = BoolGetDatum(!wal_settings_write_records(status.settings));
	values[COL_CAPTURING] = Int32GetDatum(status.writers);
	values[COL_LAST_SIDECAR_LSN] = LSNGetDatum(status.lsn);

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}

/* SQL function: return the settings in force, and the worker's process id if it is running. */
Datum
remote_wal_get_mode(PG_FUNCTION_ARGS)
{
	TupleDesc tupdesc = result_columns(fcinfo, SETTINGS_COLUMNS_0_2_0, SETTINGS_COLUMNS);
	WalSettings settings = writers_settings();
	int worker_pid = worker_latch_pid();
	Datum values[SETTINGS_COLUMNS] = {
		[SETTINGS_LEVEL_IS_OFF] = BoolGetDatum(settings.level == LEVEL_OFF),
		[SETTINGS_LOG_COMMANDS] = BoolGetDatum(settings.log_commands),
		[SETTINGS_DRY_RUN] = BoolGetDatum(settings.dry_run),
		[SETTINGS_WORKER_PID] = Int32GetDatum(worker_pid),
		[SETTINGS_LOG_USERS] = BoolGetDatum(settings.log_users),
	};
	bool nulls[SETTINGS_COLUMNS] = {[SETTINGS_WORKER_PID] = worker_pid == 0};

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}
