/*-------------------------------------------------------------------------
 *
 * file_record.h
 *	  The file record: opcode and layout.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_FILE_RECORD_H
#define REMOTE_WAL_WAL_FILE_RECORD_H

#include "wal/command_record.h"

#define XLOG_FILE 0xB0

/* What happens to a file.  These numbers are stored in the WAL. */
typedef enum FileEvent
{
	FILE_TRUNCATED = 0,
	FILE_DROPPED = 1,
	FILE_REPLACED = 2,	  /* a rewrite or SET TABLESPACE gives its table a new file */
	FILE_COPY_BEGINS = 3, /* a rewrite has created the file, and is about to fill it */
	FILE_COPY_ENDS = 4,	  /* that rewrite has filled the file */
} FileEvent;

#define FILE_EVENTS (FILE_COPY_ENDS + 1)

/* A tag, four numbers, and two strings with their lengths */
#define FILE_MAX_PAYLOAD (1 + 4 * 5 + 2 * PAYLOAD_STRING_SIZE)

typedef struct FileRecord
{
	FileEvent event;
	bool is_internal; /* the file is TOAST's or a catalog's, and the names are empty */
	Oid tablespace;
	Oid database;
	Oid file;
	Oid relid;
	char schema[PAYLOAD_STRING_SIZE]; /* in UTF-8 */
	char table[PAYLOAD_STRING_SIZE];
} FileRecord;

extern int file_encode(const FileRecord *file, uint8 *payload);
extern const char *file_decode(FileRecord *file, const uint8 *payload, Size length);
extern const char *file_decode_record(FileRecord *file, XLogReaderState *record);
extern const char *file_event_name(FileEvent event);

#endif
