/*-------------------------------------------------------------------------
 *
 * insert.c
 *	  Inserting command, user and file records.
 *
 * announce.c, user.c and files.c encode their records, and insert them into the WAL through this
 * file.  So all three kinds obey remote_wal.dry_run, and count as command records in the
 * statistics.
 *
 * These records name no page, so writing one needs no page lock.  The caller's transaction must be
 * registered as a writer (see wal/writers.c), which transaction_wal_settings() sees to.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "executor/instrument.h"
#include "replication/origin.h"

#include "command/insert.h"
#include "common/stats.h"
#include "compat.h"
#include "wal/dry_run.h"
#include "wal/settings.h"
#include "wal/sidecar_record.h"

/*
 * Insert a record, or only count it in a dry run.  The record carries the replication origin,
 * so that decoding can filter it like the changes that follow.
 */
void
command_insert_record(uint8 opcode, uint8 *payload, int length)
{
	uint64 wal_bytes_before = pgWalUsage.wal_bytes;

	if (transaction_wal_settings()->dry_run)
	{
		int origin = SessionOrigin() != InvalidReplOriginId ? 1 + sizeof(ReplOriginId) : 0;
		int header = length > PG_UINT8_MAX ? SizeOfXLogRecordDataHeaderLong :
											 SizeOfXLogRecordDataHeaderShort;

		dry_run_count_record(origin + header + length);
		return;
	}

	XLogBeginInsert();
	XLogRegisterData((char *) payload, length);
	XLogSetRecordFlags(XLOG_INCLUDE_ORIGIN);
	writers_note_record(XLogInsert(REMOTE_WAL_RMGR_ID, opcode));

	stats_add(STATS_COMMAND_RECORDS, 1);
	stats_add(STATS_COMMAND_BYTES, MAXALIGN64(pgWalUsage.wal_bytes - wal_bytes_before));
}
