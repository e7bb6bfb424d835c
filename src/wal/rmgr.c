/*-------------------------------------------------------------------------
 *
 * rmgr.c
 *	  The resource manager for our records: redo, describe and mask.
 *
 * The server calls these functions to replay and to describe our WAL records.  Logical decoding is
 * in decode.c.
 *
 * Replay of a sidecar changes only t_cid, the combo flag and the page's LSN, and locks one page at
 * a time.  Our other records change no page.  A record that we cannot decode stops replay, because
 * skipping it could leave wrong command ids unnoticed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogutils.h"
#include "storage/bufmgr.h"

#include "common/utf8.h"
#include "wal/decode.h"
#include "wal/record_kind.h"
#include "wal/rmgr.h"
#include "wal/sidecar_record.h"
#include "wal/tuple_cid.h"

StaticAssertDecl(REMOTE_WAL_RMGR_ID >= RM_MIN_CUSTOM_ID && REMOTE_WAL_RMGR_ID <= RM_MAX_CUSTOM_ID,
				 "the resource manager id must be between 128 and 255");

/*
 * Store a run's command id in each of its tuples.  The caller holds the page's exclusive lock.
 * The tuples must exist, because the primary kept the page locked from when it read them until it
 * had written the record.
 */
static void
apply_run(Page page, const SidecarRun *run)
{
	for (int i = 0; i < run->count; i++)
	{
		HeapTupleHeader tuple = tuple_at(page, run->offset + i);

		if (tuple == NULL)
			elog(PANIC, "remote_wal redo: no tuple at offset %d", run->offset + i);
		tuple_set_cid(tuple, run->t_cid, run->combo);
	}
}

/* Replay a sidecar on one of the pages that it names. */
static void
redo_block(XLogReaderState *record, int block_id)
{
	SidecarDecoder decoder;
	SidecarRun run;
	Buffer buffer = InvalidBuffer;
	bool needs_redo;

	sidecar_decode_block(&decoder, record, block_id);
	needs_redo = !decoder.payload.error &&
				 XLogReadBufferForRedo(record, block_id, &buffer) == BLK_NEEDS_REDO;

	/*
	 * Decode to the end even if the page needs no redo, so that a malformed record is
	 * refused whatever state the page is in.
	 */
	while (sidecar_decode_next(&decoder, &run))
	{
		if (needs_redo)
			apply_run(BufferGetPage(buffer), &run);
	}
	if (decoder.payload.error)
		elog(PANIC, "remote_wal redo: cannot replay sidecar record: %s", decoder.payload.error);

	if (needs_redo)
	{
		PageSetLSN(BufferGetPage(buffer), record->EndRecPtr);
		MarkBufferDirty(buffer);
	}
	if (BufferIsValid(buffer))
		UnlockReleaseBuffer(buffer);
}

/* Check a command, user or file record.  Return NULL, or the reason why it is malformed. */
static const char *
find_fault(XLogReaderState *record)
{
	CommandRecord command;
	UserRecord user;
	FileRecord file;

	if (record_kind(record) == RECORD_COMMAND)
		return command_decode_record(&command, record);
	if (record_kind(record) == RECORD_USER)
		return user_decode_record(&user, record);
	return file_decode_record(&file, record);
}

/* The resource manager's redo callback.  Only sidecars change pages; the rest are just checked. */
static void
redo_record(XLogReaderState *record)
{
	if (record_kind(record) == RECORD_SIDECAR)
	{
		for (int block_id = 0; block_id < sidecar_block_count(record); block_id++)
			redo_block(record, block_id);
	}
	else if (find_fault(record))
		elog(PANIC, "remote_wal redo: cannot replay %s record: %s", record_kind_name(record),
			 find_fault(record));
}

/* Append the runs of one block of a sidecar to a description. */
static void
describe_block(StringInfo buf, XLogReaderState *record, int block_id)
{
	SidecarDecoder decoder;
	SidecarRun run;

	sidecar_decode_block(&decoder, record, block_id);
	appendStringInfo(buf, "top_xid " UINT64_FORMAT, U64FromFullTransactionId(decoder.top_xid));

	while (sidecar_decode_next(&decoder, &run))
	{
		appendStringInfo(buf, "; %s off %u", sidecar_op_name(run.op), run.offset);
		if (run.count > 1)
			appendStringInfo(buf, "-%d", run.offset + run.count - 1);
		if (run.subxact != 0)
			appendStringInfo(buf, " xid " UINT64_FORMAT,
							 U64FromFullTransactionId(sidecar_run_xid(&decoder, &run)));
		if (run.op != SIDECAR_LOCK)
			appendStringInfo(buf, " cid %u", run.command_id);
		if (run.combo || run.t_cid != run.command_id)
			appendStringInfo(buf, " %s %u", run.combo ? "combo" : "t_cid", run.t_cid);
	}
	if (decoder.payload.error)
		appendStringInfo(buf, "; malformed: %s", decoder.payload.error);
}

/* Append the fields of a well-formed command record to a description. */
static void
describe_command(StringInfo buf, XLogReaderState *record)
{
	CommandRecord command;

	(void) command_decode_record(&command, record);
	appendStringInfo(buf, "top_xid " UINT64_FORMAT "; db %u cid %u statement %u depth %u",
					 U64FromFullTransactionId(command.top_xid), command.database,
					 command.command_id, command.statement, command.depth);
	if (command.query_id != 0)
		appendStringInfo(buf, " query_id " INT64_FORMAT, (int64) command.query_id);
}

/* Append the fields of a well-formed user record.  JSON keeps the text valid in any encoding. */
static void
describe_user(StringInfo buf, XLogReaderState *record)
{
	UserRecord user;

	(void) user_decode_record(&user, record);
	appendStringInfo(buf, "db %u ", user.database);
	decode_append_user(buf, &user);
}

/* Append the fields of a well-formed file record to a description. */
static void
describe_file(StringInfo buf, XLogReaderState *record)
{
	FileRecord file;

	(void) file_decode_record(&file, record);
	appendStringInfo(buf, "rel %u/%u/%u %s; relid %u ", file.tablespace, file.database, file.file,
					 file_event_name(file.event), file.relid);
	if (file.is_internal)
		appendStringInfoString(buf, "internal");
	else
	{
		utf8_append_json(buf, file.schema);
		appendStringInfoChar(buf, '.');
		utf8_append_json(buf, file.table);
	}
}

/* Append the runs of all blocks of a sidecar to a description. */
static void
describe_sidecar(StringInfo buf, XLogReaderState *record)
{
	for (int block_id = 0; block_id < sidecar_block_count(record); block_id++)
	{
		if ((XLogRecGetInfo(record) & XLR_RMGR_INFO_MASK) == XLOG_SIDECAR_PAGES)
			appendStringInfo(buf, "%sblkref #%d: ", block_id > 0 ? "; " : "", block_id);
		describe_block(buf, record, block_id);
	}
}

/*
 * The resource manager's describe callback.  It also runs in the error context of a failed
 * replay, so it describes a malformed record instead of raising an error.
 */
static void
describe_record(StringInfo buf, XLogReaderState *record)
{
	RecordKind kind = record_kind(record);

	if (kind == RECORD_SIDECAR)
		describe_sidecar(buf, record);
	else if (find_fault(record))
		appendStringInfo(buf, "malformed: %s", find_fault(record));
	else if (kind == RECORD_COMMAND)
		describe_command(buf, record);
	else if (kind == RECORD_USER)
		describe_user(buf, record);
	else
		describe_file(buf, record);
}

/* Return the name of an opcode, or NULL if the opcode is unknown. */
static const char *
identify_record(uint8 info)
{
	switch (info & XLR_RMGR_INFO_MASK)
	{
		case XLOG_SIDECAR_INSERT:
			return "INSERT";
		case XLOG_SIDECAR_UPDATE_OLD:
			return "UPDATE_OLD";
		case XLOG_SIDECAR_UPDATE_NEW:
			return "UPDATE_NEW";
		case XLOG_SIDECAR_DELETE:
			return "DELETE";
		case XLOG_SIDECAR_LOCK:
			return "LOCK";
		case XLOG_SIDECAR_UPDATE:
			return "UPDATE";
		case XLOG_SIDECAR_RUNS:
			return "RUNS";
		case XLOG_SIDECAR_PAGES:
			return "PAGES";
		case XLOG_COMMAND:
			return "COMMAND";
		case XLOG_COMMAND_QUERY:
			return "COMMAND_QUERY";
		case XLOG_USER:
			return "USER";
		case XLOG_FILE:
			return "FILE";
		default:
			return NULL;
	}
}

/*
 * Register the resource manager.  Sidecars name heap pages, so wal_consistency_checking
 * can use the heap's own mask.
 */
void
rmgr_init(void)
{
	static RmgrData rmgr = {
		.rm_name = "remote_wal",
		.rm_redo = redo_record,
		.rm_desc = describe_record,
		.rm_identify = identify_record,
		.rm_mask = heap_mask,
		.rm_decode = decode_record,
	};

	RegisterCustomRmgr(REMOTE_WAL_RMGR_ID, &rmgr);
}
