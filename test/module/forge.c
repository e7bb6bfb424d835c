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
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "storage/bufmgr.h"
#include "utils/array.h"
#include "utils/pg_lsn.h"

#include "wal/sidecar_record.h"

PG_FUNCTION_INFO_V1(forge_sidecar);

Datum
forge_sidecar(PG_FUNCTION_ARGS)
{
	uint8 opcode = (uint8) PG_GETARG_INT32(1);
	uint8 image = PG_GETARG_BOOL(3) ? REGBUF_FORCE_IMAGE : REGBUF_NO_IMAGE;
	Buffer buffers[XLR_MAX_BLOCK_ID + 1];
	Datum *payloads;
	int count;
	Relation rel;
	XLogRecPtr lsn;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(2), BYTEAOID, -1, false, TYPALIGN_INT, &payloads, NULL,
					  &count);
	XLogEnsureRecordSpace(count - 1, count);
	(void) GetCurrentTransactionId();
	if (PG_ARGISNULL(0))
	{
		XLogBeginInsert();
		XLogRegisterData(VARDATA(DatumGetPointer(payloads[0])),
						 VARSIZE(DatumGetPointer(payloads[0])) - VARHDRSZ);
		PG_RETURN_LSN(XLogInsert(REMOTE_WAL_RMGR_ID, opcode));
	}

	rel = relation_open(PG_GETARG_OID(0), RowExclusiveLock);
	for (int i = 0; i < count; i++)
	{
		buffers[i] = ReadBuffer(rel, i);
		LockBuffer(buffers[i], BUFFER_LOCK_EXCLUSIVE);
		MarkBufferDirty(buffers[i]);
	}
	XLogBeginInsert();
	for (int i = 0; i < count; i++)
	{
		XLogRegisterBuffer(i, buffers[i], REGBUF_STANDARD | REGBUF_KEEP_DATA | image);
		XLogRegisterBufData(i, VARDATA(DatumGetPointer(payloads[i])),
							VARSIZE(DatumGetPointer(payloads[i])) - VARHDRSZ);
	}
	lsn = XLogInsert(REMOTE_WAL_RMGR_ID, opcode);
	for (int i = 0; i < count; i++)
		UnlockReleaseBuffer(buffers[i]);
	relation_close(rel, NoLock);
	PG_RETURN_LSN(lsn);
}
