/*-------------------------------------------------------------------------
 *
 * job.c
 *	  A background worker that runs SQL and never reloads its settings.
 *
 * Job schedulers start such workers.  Like them, it leaves SIGHUP ignored.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

PG_FUNCTION_INFO_V1(run_job);

extern PGDLLEXPORT void job_main(Datum database);

/* Run the statement in a transaction of its own, and log that it has committed. */
void
job_main(Datum database)
{
	const char *sql = MyBgworkerEntry->bgw_extra;

	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	pgstat_report_activity(STATE_RUNNING, sql);

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_execute(sql, false, 0);
	sql = SPI_processed > 0 && SPI_tuptable ?
			  SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1) :
			  "";
	strlcpy(MyBgworkerEntry->bgw_extra, sql, BGW_EXTRALEN);
	PopActiveSnapshot();
	SPI_finish();
	CommitTransactionCommand();

	elog(LOG, "job committed: %s", MyBgworkerEntry->bgw_extra);
}

/* Start a job, and wait until it has ended. */
Datum
run_job(PG_FUNCTION_ARGS)
{
	BackgroundWorkerHandle *handle;
	BackgroundWorker worker = {
		.bgw_name = "test job",
		.bgw_type = "test job",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "remote_wal_test",
		.bgw_function_name = "job_main",
		.bgw_main_arg = ObjectIdGetDatum(MyDatabaseId),
		.bgw_notify_pid = MyProcPid,
	};

	if (strlcpy(worker.bgw_extra, TextDatumGetCString(PG_GETARG_DATUM(0)), BGW_EXTRALEN) >=
		BGW_EXTRALEN)
		elog(ERROR, "the statement is too long");
	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
		elog(ERROR, "there is no slot for the job");
	WaitForBackgroundWorkerShutdown(handle);
	PG_RETURN_VOID();
}
