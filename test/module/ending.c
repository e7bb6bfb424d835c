/*-------------------------------------------------------------------------
 *
 * ending.c
 *	  An abort record with any time, like that of a backend that was slow to insert it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xloginsert.h"
#include "fmgr.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

PG_FUNCTION_INFO_V1(forge_abort);

/* Log this transaction's abort, and return the record's end.  The caller must roll back. */
Datum
forge_abort(PG_FUNCTION_ARGS)
{
	xl_xact_abort record = {.xact_time = PG_GETARG_TIMESTAMPTZ(0)};

	(void) GetCurrentTransactionId();
	XLogBeginInsert();
	XLogRegisterData((char *) &record, MinSizeOfXactAbort);
	PG_RETURN_LSN(XLogInsert(RM_XACT_ID, XLOG_XACT_ABORT));
}
