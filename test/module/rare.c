/*-------------------------------------------------------------------------
 *
 * rare.c
 *	  States of the server's shared memory that are too rare or too brief for a test to wait for.
 *
 * Each function here writes what the server itself would have left there.  They take no locks, so
 * call them only while no process starts and no reload is under way.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "replication/walsender_private.h"
#include "storage/proc.h"

PG_FUNCTION_INFO_V1(leave_pid_in_free_slot);
PG_FUNCTION_INFO_V1(forget_standby_status);

/*
 * Make the last PGPROC, which is an unused WAL sender's, look as if a process with this id had
 * exited from it.  PostgreSQL 15 and 16 leave the id there, and the kernel can give it to a new
 * process.
 */
Datum
leave_pid_in_free_slot(PG_FUNCTION_ARGS)
{
	PGPROC *proc = GetPGProcByNumber(MaxBackends - 1);

	if (proc->procLatch.owner_pid != 0)
		elog(ERROR, "the last slot is in use");
	proc->pid = PG_GETARG_INT32(0);
	PG_RETURN_VOID();
}

/*
 * Go back to the moment after a start when the checkpointer has yet to say whether any standby is
 * named.  It says so again at the next reload.  Return false on the older minor releases, which
 * cannot tell that moment from having no standby.
 */
Datum
forget_standby_status(PG_FUNCTION_ARGS)
{
#ifdef SYNC_STANDBY_INIT
	WalSndCtl->sync_standbys_status = 0;
	PG_RETURN_BOOL(true);
#else
	PG_RETURN_BOOL(false);
#endif
}
