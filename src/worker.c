/*-------------------------------------------------------------------------
 *
 * worker.c
 *	  The background worker, which does what must happen when no backend is there to do it.
 *
 * The worker has three tasks.  A sequence's WAL record logs a "window" of values ahead of use,
 * and the worker flushes the records that backends write to renew a window before it runs out.
 * It ends an idle window that is wider than the server's 32 values, so that a crash skips few
 * values.  And it breaks deadlocks in which VACUUM waits for a page that a backend keeps pinned
 * for a sidecar.
 *
 * Neither the durability of a value nor the contents of a page depend on the worker.  Without
 * it, windows stay narrow and backends do their own flushing.
 *
 * The worker also copies the server's settings to shared memory, for the view remote_wal.safety
 * and for backends whose own copy may be stale.  On a standby that is all it does, and it does
 * not register its latch for backends to set until the promotion.
 *
 * One slow task would hold up the others, so the worker waits for no heavyweight lock and
 * no page lock.  It tries again later instead.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/sinval.h"
#include "utils/guc.h"

#include "common/worker_latch.h"
#include "compat.h"
#include "sequence/server_settings.h"
#include "sequence/standby_wait.h"
#include "sequence/standbys.h"
#include "sequence/window_expiry.h"
#include "sidecar/deadlock.h"
#include "worker.h"

#define RESTART_SECONDS 1
#define PROMOTION_CHECK_MS 200

extern PGDLLEXPORT void remote_wal_worker_main(Datum arg);

/* Copy to shared memory the settings that other processes need as the server has them. */
static void
share_settings(void)
{
	standbys_share_rule();
	server_settings_share();
}

/* Sleep for at most so long, or until a backend wakes us, and then serve any signals. */
static void
nap(long nap_ms)
{
	static uint32 idle_event;

	if (idle_event == 0)
		idle_event = WaitEventExtensionNew("RemoteWalWorkerMain");
	(void) WaitLatch(MyLatch,
					 WL_LATCH_SET | WL_EXIT_ON_PM_DEATH |
						 (nap_ms == NAP_UNTIL_WOKEN ? 0 : WL_TIMEOUT),
					 nap_ms, idle_event);
	ResetLatch(MyLatch);

	CHECK_FOR_INTERRUPTS();
	if (catchupInterruptPending)
		ProcessCatchupInterrupt();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
		share_settings();
	}
}

/* Do each task, and sleep for as long as all of them allow, until we are told to stop. */
static void
work_on_primary(void)
{
	worker_latch_register();
	expiry_worker_starts();
	while (!ShutdownRequestPending)
	{
		long expiry_nap_ms;
		long deadlock_nap_ms;

		standby_wait_work();
		expiry_nap_ms = expiry_work();
		deadlock_nap_ms = deadlock_work();
		nap(Min(expiry_nap_ms, deadlock_nap_ms));
	}
	expiry_worker_stops();
}

/* The worker's entry point */
void
remote_wal_worker_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGINT, PG_SIG_IGN);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();

	/* Connecting to no database gives us transactions, and a row in pg_stat_activity. */
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	share_settings();

	/* The server does not tell a running worker of a promotion, so poll for one. */
	while (!ShutdownRequestPending && RecoveryInProgress())
		nap(PROMOTION_CHECK_MS);
	if (!RecoveryInProgress())
		work_on_primary();

	/*
	 * The postmaster does not restart a worker that exits with 0, and we must come back after
	 * pg_terminate_backend().
	 */
	proc_exit(1);
}

void
worker_init(void)
{
	BackgroundWorker worker = {
		.bgw_name = "remote_wal worker",
		.bgw_type = "remote_wal worker",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = RESTART_SECONDS,
		.bgw_library_name = "remote_wal",
		.bgw_function_name = "remote_wal_worker_main",
	};

	/* If max_worker_processes leaves no slot, the server logs that, and we run with no worker. */
	RegisterBackgroundWorker(&worker);
}
