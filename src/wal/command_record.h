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

/* The query id, a tag, two fields of up to four bytes, and four numbers */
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
 * Is this a command record?  The caller must know that the record belongs to our resource
 * manager.  Callers take every other opcode for a sidecar's, so the sidecar decoder is the
 * one that refuses unknown opcodes.
 */
static inline bool
is_command_record(const XLogReaderState *record)
{
	uint8 opcode = XLogRecGetInfo(record) & XLR_RMGR_INFO_MASK;

	return opcode == XLOG_COMMAND || opcode == XLOG_COMMAND_QUERY;
}

/* Return the full XID of the transaction or subtransaction that makes the changes. */
static inline FullTransactionId
command_xid(const CommandRecord *command)
{
	return FullTransactionIdFromU64(U64FromFullTransactionId(command->top_xid) + command->subxact);
}

#endif
