/*-------------------------------------------------------------------------
 *
 * worker.c
 *	  The background worker, which does what must happen when no backend is there to do it.
 *
 * The worker flushes renewed windows, ends wide windows that have gone idle, and breaks
 * deadlocks that run through a kept pin.  No promise about a value or a page depends on
 * it: without the worker, windows stay narrow and draws do their own flushing.
 *
 * It also publishes the server's settings, which the view remote_wal.safety needs.  On a
 * standby that is all it does, and backends do not find it there until the promotion.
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

/* Call each part, and sleep for as long as all of them allow, until we are told to stop. */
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

	/* The server does not tell a running worker of a promotion. */
	while (!ShutdownRequestPending && RecoveryInProgress())
		nap(PROMOTION_CHECK_MS);
	if (!RecoveryInProgress())
		work_on_primary();

	/* After pg_terminate_backend() we must be restarted, and an exit with 0 would not be. */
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

	/* The server logs it if there is no slot. */
	RegisterBackgroundWorker(&worker);
}
