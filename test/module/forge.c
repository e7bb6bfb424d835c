/*-------------------------------------------------------------------------
 *
 * forge.c
 *	  Things that only C can do: write any sidecar.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "access/xloginsert.h"
#include "fmgr.h"
#include "storage/bufmgr.h"
#include "utils/pg_lsn.h"

#include "sidecar/record.h"

PG_FUNCTION_INFO_V1(forge_sidecar);

Datum
forge_sidecar(PG_FUNCTION_ARGS)
{
	uint8 opcode = (uint8) PG_GETARG_INT32(1);
	bytea *payload = PG_GETARG_BYTEA_P(2);
	Relation rel;
	Buffer buffer;
	XLogRecPtr lsn;

	(void) GetCurrentTransactionId();
	if (PG_ARGISNULL(0))
	{
		XLogBeginInsert();
		XLogRegisterData(VARDATA(payload), VARSIZE(payload) - VARHDRSZ);
		PG_RETURN_LSN(XLogInsert(REMOTE_WAL_RMGR_ID, opcode));
	}

	rel = relation_open(PG_GETARG_OID(0), RowExclusiveLock);
	buffer = ReadBuffer(rel, 0);
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	MarkBufferDirty(buffer);
	XLogBeginInsert();
	XLogRegisterBuffer(0, buffer, REGBUF_STANDARD | REGBUF_NO_IMAGE);
	XLogRegisterBufData(0, VARDATA(payload), VARSIZE(payload) - VARHDRSZ);
	lsn = XLogInsert(REMOTE_WAL_RMGR_ID, opcode);
	UnlockReleaseBuffer(buffer);
	relation_close(rel, NoLock);
	PG_RETURN_LSN(lsn);
}
