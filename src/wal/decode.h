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

extern void decode_record(LogicalDecodingContext *ctx, XLogRecordBuffer *buf);

#endif
