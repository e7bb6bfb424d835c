/*-------------------------------------------------------------------------
 *
 * command_record.h
 *	  The command record: opcodes and layout.
 *
 * docs/wal-format.md is the specification.  The record has main data and no block.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_COMMAND_RECORD_H
#define REMOTE_WAL_WAL_COMMAND_RECORD_H

#include "wal/sidecar_record.h"

#define XLOG_COMMAND 0x80
/* XLOG_COMMAND's payload, after a query id of eight bytes */
#define XLOG_COMMAND_QUERY 0x90

/* The query id, the tag, the database, the command id, and four numbers of up to five bytes */
#define COMMAND_MAX_PAYLOAD (8 + 1 + 2 * 4 + 4 * 5)

typedef struct CommandRecord
{
	FullTransactionId top_xid;
	uint32 subxact; /* the changing XID less the top-level XID */
	Oid database;
	CommandId command_id;
	uint32 statement; /* counts the transaction's announced outermost statements, from 1 */
	uint32 depth;	  /* 0 for the client's statement, and 1 more for each nesting */
	uint64 query_id;  /* 0 if there is none */
} CommandRecord;

extern int command_encode(const CommandRecord *command, uint8 *payload, uint8 *opcode);
extern const char *command_decode(CommandRecord *command, uint8 opcode, TransactionId record_xid,
								  const uint8 *payload, Size length);
extern const char *command_decode_record(CommandRecord *command, XLogReaderState *record);

/*
 * Check that a record has main data and no block, as all of ours but sidecars must.  Return NULL,
 * or the reason why the record is malformed.
 */
static inline const char *
check_main_data_alone(const XLogReaderState *record)
{
	if (XLogRecHasAnyBlockRefs(record) || XLogRecGetDataLen(record) == 0)
		return "it does not hold main data alone";
	return NULL;
}

/* Return the full XID of the transaction or subtransaction that makes the changes. */
static inline FullTransactionId
command_xid(const CommandRecord *command)
{
	return FullTransactionIdFromU64(U64FromFullTransactionId(command->top_xid) + command->subxact);
}

#endif
