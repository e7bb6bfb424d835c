/*-------------------------------------------------------------------------
 *
 * commands.c
 *	  remote_wal.commands(): a row for each command record.
 *
 * Rows come in WAL order, and are made one at a time as result_stream() asks for them.
 * This file takes no lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/pg_lsn.h"
#include "utils/xid8.h"

#include "common/result.h"
#include "inspect/listing.h"
#include "inspect/reader.h"

enum
{
	COL_START_LSN,
	COL_END_LSN,
	COL_XID,
	COL_TOP_XID,
	COL_DATABASE,
	COL_COMMAND_ID,
	COL_STATEMENT,
	COL_DEPTH,
	COL_QUERY_ID,
	COLUMNS
};

SQL_FUNCTION(remote_wal_commands);

/* Begin a call.  Its only state is the reader. */
static void *
begin_commands(FunctionCallInfo fcinfo)
{
	return reader_begin_call(fcinfo);
}

/* Make a row of the next command record.  Return false at the end of the range. */
static bool
next_command(void *reader, Datum *values, bool *nulls)
{
	XLogReaderState *record;
	CommandRecord command;

	do
	{
		record = reader_next(reader);
		if (record == NULL)
			return false;
	} while (XLogRecGetRmid(record) != REMOTE_WAL_RMGR_ID || record_kind(record) != RECORD_COMMAND);
	listing_check(record, command_decode_record(&command, record));

	values[COL_START_LSN] = LSNGetDatum(record->ReadRecPtr);
	values[COL_END_LSN] = LSNGetDatum(record->EndRecPtr);
	values[COL_XID] = FullTransactionIdGetDatum(command_xid(&command));
	values[COL_TOP_XID] = FullTransactionIdGetDatum(command.top_xid);
	values[COL_DATABASE] = ObjectIdGetDatum(command.database);
	values[COL_COMMAND_ID] = Int64GetDatum(command.command_id);
	values[COL_STATEMENT] = Int64GetDatum(command.statement);
	values[COL_DEPTH] = Int32GetDatum((int32) command.depth);
	values[COL_QUERY_ID] = Int64GetDatum((int64) command.query_id);
	nulls[COL_QUERY_ID] = command.query_id == 0;
	return true;
}

/* SQL function: list the command records between two LSNs. */
Datum
remote_wal_commands(PG_FUNCTION_ARGS)
{
	static const RowSource source = {.columns = COLUMNS,
									 .begin = begin_commands,
									 .next = next_command};

	return result_stream(fcinfo, &source);
}
