/*-------------------------------------------------------------------------
 *
 * decode.c
 *	  Our records in logical decoding.
 *
 * Logical decoding calls this file for each record of our resource manager.  A command record or a
 * user record becomes a transactional message, like one from pg_logical_emit_message(), so output
 * plugins can deliver it without knowing of us.  Sidecars and file records produce nothing.
 *
 * A message is filtered by database and by replication origin, like the changes that follow it.
 * Commands and users have different prefixes, so that a consumer which knows only command messages
 * can ignore the others.
 *
 * This file keeps no state and takes no lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "replication/snapbuild.h"

#include "common/utf8.h"
#include "compat.h"
#include "wal/decode.h"
#include "wal/message_slots.h"
#include "wal/record_kind.h"

/*
 * Add a message to the record's transaction.
 *
 * A streamed transaction takes its replication origin from its first change, which is usually this
 * message.  ReorderBufferQueueMessage() sets no origin, so the transaction would lose its own.  We
 * therefore build the ReorderBufferChange ourselves.
 */
static void
queue_message(ReorderBuffer *reorder, const XLogRecordBuffer *buf, const char *prefix,
			  const char *message)
{
	ReorderBufferChange *change = ReorderBufferAllocChange(reorder);

	change->action = REORDER_BUFFER_CHANGE_MESSAGE;
	change->origin_id = XLogRecGetOrigin(buf->record);
	change->data.msg.prefix = MemoryContextStrdup(reorder->context, prefix);
	change->data.msg.message = MemoryContextStrdup(reorder->context, message);
	change->data.msg.message_size = strlen(message);
	ReorderBufferQueueChange(reorder, XLogRecGetXid(buf->record), buf->endptr, change, false);
}

/* Raise an error if a decoder has found the record malformed. */
static void
check_record(const XLogRecordBuffer *buf, const char *error)
{
	if (error)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("%s record at %X/%X is malformed: %s", record_kind_name(buf->record),
							   LSN_FORMAT_ARGS(buf->origptr), error)));
}

/*
 * Tell the reorder buffer of the record's transaction, as the server does for a transactional
 * message, and return whether to queue a message.  We queue one only if remote_wal.message_slots
 * lists the slot, and the slot would deliver the changes that follow.
 *
 * The reorder buffer is told even if the slot is not listed.  The slot could otherwise move its
 * restart_lsn to between this record and the changes.  If it were added to the list later, it
 * would then deliver those changes without their message.
 */
static bool
admit_record(LogicalDecodingContext *ctx, const XLogRecordBuffer *buf, Oid database)
{
	TransactionId xid = XLogRecGetXid(buf->record);

	ReorderBufferProcessXid(ctx->reorder, xid, buf->origptr);
	if (!slot_gets_messages(ctx->slot) ||
		SnapBuildCurrentState(ctx->snapshot_builder) < SNAPBUILD_FULL_SNAPSHOT ||
		ctx->fast_forward || database != ctx->slot->data.database ||
		(ctx->callbacks.filter_by_origin_cb &&
		 filter_by_origin_cb_wrapper(ctx, XLogRecGetOrigin(buf->record))))
		return false;
	return SnapBuildProcessChange(ctx->snapshot_builder, xid, buf->origptr);
}

static void
decode_command(LogicalDecodingContext *ctx, const XLogRecordBuffer *buf)
{
	CommandRecord command;
	char query_id[32] = "null";
	char message[128];

	check_record(buf, command_decode_record(&command, buf->record));
	if (!admit_record(ctx, buf, command.database))
		return;

	/* The query id is a string, since JSON readers keep only 53 bits of a number. */
	if (command.query_id != 0)
		snprintf(query_id, sizeof(query_id), "\"" INT64_FORMAT "\"", (int64) command.query_id);
	snprintf(message, sizeof(message),
			 "{\"command_id\":%u,\"statement\":%u,\"depth\":%u,\"query_id\":%s}",
			 command.command_id, command.statement, command.depth, query_id);
	queue_message(ctx->reorder, buf, COMMAND_PREFIX, message);
}

/*
 * Append a user record's strings as a JSON object.  Characters outside ASCII are escaped, so that
 * the text is valid in any encoding.
 */
void
decode_append_user(StringInfo buffer, const UserRecord *user)
{
	static const char *const keys[USER_FIELDS] = {
		[USER_LOGIN] = "login",
		[USER_ROLE] = "role",
		[USER_APPLICATION] = "application",
		[USER_CONTEXT] = "context",
	};

	for (int i = 0; i < USER_FIELDS; i++)
	{
		appendStringInfo(buffer, "%c\"%s\":", i == 0 ? '{' : ',', keys[i]);
		utf8_append_json(buffer, user->fields[i]);
	}
	appendStringInfoChar(buffer, '}');
}

static void
decode_user(LogicalDecodingContext *ctx, const XLogRecordBuffer *buf)
{
	UserRecord user;
	StringInfoData message;

	check_record(buf, user_decode_record(&user, buf->record));
	if (!admit_record(ctx, buf, user.database))
		return;

	initStringInfo(&message);
	decode_append_user(&message, &user);
	queue_message(ctx->reorder, buf, USER_PREFIX, message.data);
	pfree(message.data);
}

/*
 * The resource manager's decode callback.
 *
 * We must not tell the reorder buffer of a sidecar's XID.  A sidecar can follow the abort record
 * of its subtransaction, and the reorder buffer would take the XID for a new transaction that
 * never ends.
 */
void
decode_record(LogicalDecodingContext *ctx, XLogRecordBuffer *buf)
{
	RecordKind kind = record_kind(buf->record);

	if (kind == RECORD_COMMAND)
		decode_command(ctx, buf);
	else if (kind == RECORD_USER)
		decode_user(ctx, buf);
}
