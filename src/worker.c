/*-------------------------------------------------------------------------
 *
 * worker.c
 *	  The background worker: one call per part.
 *
 * It does what has to happen when no backend is there to do it.  No promise about
 * a value or a page depends on it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/bgworker_internals.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/sinval.h"
#include "utils/guc.h"

#include "common/wakeup.h"
#include "compat.h"
#include "sequence/flush.h"
#include "sequence/standbys.h"
#include "sequence/wide.h"
#include "sidecar/deadlock.h"
#include "worker.h"

#define RESTART_SECONDS 1

/*
 * The class of a background process that has nothing to do.  Monitoring takes a
 * wait of class Extension for a session that needs a standby.
 */
#define WAIT_EVENT_IDLE (PG_WAIT_ACTIVITY | 0xFFFF)

extern PGDLLEXPORT void remote_wal_worker_main(Datum arg);

void
remote_wal_worker_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGINT, SIG_IGN);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();

	/* To no database.  This gives us transactions, and a row in pg_stat_activity. */
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	standbys_publish_rule();
	wakeup_register_worker();
	wide_worker_starts();

	while (!ShutdownRequestPending)
	{
		long nap_ms;
		long deadlock_nap_ms;

		flush_work();
		nap_ms = wide_work();
		deadlock_nap_ms = deadlock_work();
		nap_ms = Min(nap_ms, deadlock_nap_ms);

		(void) WaitLatch(MyLatch,
						 WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (nap_ms == NAP_UNTIL_WOKEN ? 0 : WL_TIMEOUT),
						 nap_ms, WAIT_EVENT_IDLE);
		ResetLatch(MyLatch);

		CHECK_FOR_INTERRUPTS();
		if (catchupInterruptPending)
			ProcessCatchupInterrupt();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			standbys_publish_rule();
		}
	}
	wide_worker_stops();

	/* After 0 there would be no restart, and this may be pg_terminate_backend(). */
	proc_exit(1);
}

void
worker_init(void)
{
	const void *newest_registered = BackgroundWorkerList.head.next;
	BackgroundWorker worker = {
		.bgw_name = "remote_wal worker",
		.bgw_type = "remote_wal worker",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = RESTART_SECONDS,
		.bgw_library_name = "remote_wal",
		.bgw_function_name = "remote_wal_worker_main",
	};

	RegisterBackgroundWorker(&worker);
	if (BackgroundWorkerList.head.next == newest_registered)
		ereport(WARNING,
				(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				 errmsg("remote_wal has no slot for its background worker"),
				 errdetail("Sequences log at most 32 values ahead, and deadlocks through pinned pages are not broken."),
				 errhint("Increase \"max_worker_processes\".")));
}
