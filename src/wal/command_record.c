/*-------------------------------------------------------------------------
 *
 * command_record.c
 *	  Encoding and decoding of command records.
 *
 * docs/wal-format.md is the specification.  Records are aligned to 8 bytes, and the smallest that
 * we can write takes 32, which leaves six for the payload.  To fit the usual command into those,
 * the payload has a tag byte that holds small values itself, and says which other fields are
 * present.
 *
 * Like sidecar_record.c, this file uses no server state, takes no lock and raises no error.  The
 * decoder trusts nothing in its input.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "wal/command_record.h"

#define QUERY_ID_BYTES 8

/* The tag has three fields of two bits each, and two flags. */
#define DATABASE_SHIFT 0  /* the OID's bytes, less one */
#define DEPTH_SHIFT 2	  /* the depth, or FOLLOWS */
#define STATEMENT_SHIFT 4 /* 0 for the command id plus one; else the statement, or FOLLOWS */
#define FOLLOWS 3		  /* the value is too large for the tag, and comes later */
#define TAG_HAS_EPOCH 0x40
#define TAG_HAS_SUBXACT 0x80

#define TAG_FIELD(tag, shift) (((tag) >> (shift)) & 3)

/* Return how many bytes a value needs.  Zero needs none. */
static int
bytes_of(uint32 value)
{
	int count = 0;

	for (; value != 0; value >>= 8)
		count++;
	return count;
}

/*
 * Encode a command record, set *opcode, and return the payload's length.  The payload
 * needs room for COMMAND_MAX_PAYLOAD bytes.  The record's header must carry the XID that
 * makes the changes, because the top-level XID is stored as a distance from it.
 */
int
command_encode(const CommandRecord *command, uint8 *payload, uint8 *opcode)
{
	uint32 epoch = EpochFromFullTransactionId(command->top_xid);
	int database_bytes = Max(bytes_of(command->database), 1);
	uint32 depth = Min(command->depth, FOLLOWS);
	uint32 statement =
		command->statement == command->command_id + 1 ? 0 : Min(command->statement, FOLLOWS);
	uint8 *out = payload;

	*opcode = command->query_id != 0 ? XLOG_COMMAND_QUERY : XLOG_COMMAND;
	if (command->query_id != 0)
		out = put_bytes(out, command->query_id, QUERY_ID_BYTES);

	*out++ = (database_bytes - 1) << DATABASE_SHIFT | depth << DEPTH_SHIFT |
			 statement << STATEMENT_SHIFT | (epoch != 0 ? TAG_HAS_EPOCH : 0) |
			 (command->subxact != 0 ? TAG_HAS_SUBXACT : 0);
	out = put_bytes(out, command->database, database_bytes);
	if (depth == FOLLOWS)
		out = put_number(out, command->depth);
	if (statement == FOLLOWS)
		out = put_number(out, command->statement);
	if (epoch != 0)
		out = put_number(out, epoch);
	if (command->subxact != 0)
		out = put_number(out, command->subxact);
	out = put_bytes(out, command->command_id, bytes_of(command->command_id));
	return (int) (out - payload);
}

/* Return a two-bit field of the tag, or read the number that the field says follows. */
static uint32
get_field(Payload *in, uint8 tag, int shift)
{
	return TAG_FIELD(tag, shift) == FOLLOWS ? get_number(in) : TAG_FIELD(tag, shift);
}

/*
 * Decode a payload into *command.  Return NULL, or the reason why the payload is
 * malformed.  record_xid is the XID in the record's header.
 */
const char *
command_decode(CommandRecord *command, uint8 opcode, TransactionId record_xid, const uint8 *payload,
			   Size length)
{
	Payload in = {payload, payload + length};
	TransactionId top_xid;
	uint32 epoch;
	uint8 tag;

	command->query_id = opcode == XLOG_COMMAND_QUERY ? get_bytes(&in, QUERY_ID_BYTES) : 0;
	tag = (uint8) get_bytes(&in, 1);
	command->database = (Oid) get_bytes(&in, TAG_FIELD(tag, DATABASE_SHIFT) + 1);
	command->depth = get_field(&in, tag, DEPTH_SHIFT);
	command->statement = get_field(&in, tag, STATEMENT_SHIFT);
	epoch = (tag & TAG_HAS_EPOCH) ? get_number(&in) : 0;
	command->subxact = (tag & TAG_HAS_SUBXACT) ? get_number(&in) : 0;

	/* The command id has no length of its own, and takes all the bytes that are left. */
	if (in.end - in.next > (int) sizeof(CommandId))
		payload_reject(&in, "a number exceeds 32 bits");
	command->command_id = in.error ? 0 : (CommandId) get_bytes(&in, (int) (in.end - in.next));
	if (TAG_FIELD(tag, STATEMENT_SHIFT) == 0)
		command->statement = command->command_id + 1;

	top_xid = record_xid - command->subxact;
	command->top_xid = FullTransactionIdFromEpochAndXid(epoch, top_xid);
	if (!TransactionIdIsNormal(top_xid) || !TransactionIdIsNormal(record_xid))
		payload_reject(&in, "its transaction id is not valid");
	if (command->statement == 0 || command->depth > PG_INT32_MAX)
		payload_reject(&in, "its statement or depth is out of range");
	return in.error;
}

/* Like command_decode(), for the record that a WAL reader is on. */
const char *
command_decode_record(CommandRecord *command, XLogReaderState *record)
{
	const char *error = check_main_data_alone(record);

	if (error)
		return error;
	return command_decode(command, XLogRecGetInfo(record) & XLR_RMGR_INFO_MASK,
						  XLogRecGetXid(record), (const uint8 *) XLogRecGetData(record),
						  XLogRecGetDataLen(record));
}
