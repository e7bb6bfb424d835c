/*-------------------------------------------------------------------------
 *
 * record_kind.h
 *	  Telling the kinds of our records apart.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_RECORD_KIND_H
#define REMOTE_WAL_WAL_RECORD_KIND_H

#include "wal/command_record.h"
#include "wal/file_record.h"
#include "wal/user_record.h"

typedef enum RecordKind
{
	RECORD_SIDECAR,
	RECORD_COMMAND,
	RECORD_USER,
	RECORD_FILE,
} RecordKind;

/*
 * Return the kind of a record, which must belong to our resource manager.  An unknown opcode
 * counts as a sidecar's, so the sidecar decoder is the one that refuses it.
 */
static inline RecordKind
record_kind(const XLogReaderState *record)
{
	switch (XLogRecGetInfo(record) & XLR_RMGR_INFO_MASK)
	{
		case XLOG_COMMAND:
		case XLOG_COMMAND_QUERY:
			return RECORD_COMMAND;
		case XLOG_USER:
			return RECORD_USER;
		case XLOG_FILE:
			return RECORD_FILE;
		default:
			return RECORD_SIDECAR;
	}
}

/* Return the name of a record's kind, for error messages. */
static inline const char *
record_kind_name(const XLogReaderState *record)
{
	static const char *const names[] = {
		[RECORD_SIDECAR] = "sidecar",
		[RECORD_COMMAND] = "command",
		[RECORD_USER] = "user",
		[RECORD_FILE] = "file",
	};

	return names[record_kind(record)];
}

#endif
