/*-------------------------------------------------------------------------
 *
 * decode.c
 *	  Our records in logical decoding.
 *
 * A command record becomes a transactional message, so that every output plugin can
 * deliver it as it stands.  The message passes the same filters as the changes that follow
 * it.  Sidecars produce nothing.
 *
 * This file keeps no state and takes no lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "replication/snapbuild.h"

#include "compat.h"
#include "wal/command_record.h"
#include "wal/decode.h"

#define MESSAGE_PREFIX "remote_wal"

/*
 * Add the command's message to its transaction.
 *
 * A streamed transaction takes its replication origin from its first change, which is
 * usually this message.  ReorderBufferQueueMessage() sets no origin, so we make the
 * change ourselves.
 */
static void
queue_message(ReorderBuffer *reorder, const XLogRecordBuffer *buf, const CommandRecord *command)
{
	char query_id[32] = "null";
	char message[128];
	int length;
	ReorderBufferChange *change = ReorderBufferAllocChange(reorder);

	/* The query id is a string, since JSON readers keep only 53 bits of a number. */
	if (command->query_id != 0)
		snprintf(query_id, sizeof(query_id), "\"" INT64_FORMAT "\"", (int64) command->query_id);
	length = snprintf(message, sizeof(message),
					  "{\"command_id\":%u,\"statement\":%u,\"depth\":%u,\"query_id\":%s}",
					  command->command_id, command->statement, command->depth, query_id);

	change->action = REORDER_BUFFER_CHANGE_MESSAGE;
	change->origin_id = XLogRecGetOrigin(buf->record);
	change->data.msg.prefix = MemoryContextStrdup(reorder->context, MESSAGE_PREFIX);
	change->data.msg.message = MemoryContextStrdup(reorder->context, message);
	change->data.msg.message_size = length;
	ReorderBufferQueueChange(reorder, XLogRecGetXid(buf->record), buf->endptr, change, false);
}

/*
 * The resource manager's decode callback.  Queue a message for a command record, unless
 * the slot would not deliver the command's changes.
 */
void
decode_record(LogicalDecodingContext *ctx, XLogRecordBuffer *buf)
{
	TransactionId xid = XLogRecGetXid(buf->record);
	CommandRecord command;
	const char *error;

	/*
	 * Take no note of a sidecar's XID.  A sidecar can follow the abort record of its
	 * subtransaction, and the reorder buffer would take the XID for a new transaction that
	 * never ends.
	 */
	if (!is_command_record(buf->record))
		return;

	error = command_decode_record(&command, buf->record);
	if (error)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED), errmsg("command record at %X/%X is malformed: %s",
														 LSN_FORMAT_ARGS(buf->origptr), error)));

	/* Make the checks that the server makes for a transactional message. */
	ReorderBufferProcessXid(ctx->reorder, xid, buf->origptr);
	if (SnapBuildCurrentState(ctx->snapshot_builder) < SNAPBUILD_FULL_SNAPSHOT ||
		ctx->fast_forward || command.database != ctx->slot->data.database ||
		(ctx->callbacks.filter_by_origin_cb &&
		 filter_by_origin_cb_wrapper(ctx, XLogRecGetOrigin(buf->record))))
		return;

	if (SnapBuildProcessChange(ctx->snapshot_builder, xid, buf->origptr))
		queue_message(ctx->reorder, buf, &command);
}
