/*-------------------------------------------------------------------------
 *
 * decode.h
 *	  Our records in logical decoding.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_DECODE_H
#define REMOTE_WAL_WAL_DECODE_H

#include "replication/decode.h"

#include "wal/user_record.h"

/* The prefixes of our messages */
#define COMMAND_PREFIX "remote_wal"
#define USER_PREFIX "remote_wal.user"

extern void decode_record(LogicalDecodingContext *ctx, XLogRecordBuffer *buf);
extern void decode_append_user(StringInfo buffer, const UserRecord *user);

#endif
