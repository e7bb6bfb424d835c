/*-------------------------------------------------------------------------
 *
 * file_record.c
 *	  Encoding and decoding of file records.
 *
 * docs/wal-format.md is the specification.  Like command_record.c, this file uses no server
 * state, takes no lock and raises no error.  The decoder trusts nothing in its input.
 *
 * The file is named in the main data.  A block reference would tell storage and backup tools
 * that a page had changed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "wal/file_record.h"

/* The payload's first byte is a tag, which holds the FileEvent and this flag. */
#define TAG_IS_INTERNAL 0x80

/*
 * Encode a file record, and return the payload's length.  The payload needs room for
 * FILE_MAX_PAYLOAD bytes.
 */
int
file_encode(const FileRecord *file, uint8 *payload)
{
	uint8 *out = payload;

	*out++ = (uint8) (file->event | (file->is_internal ? TAG_IS_INTERNAL : 0));
	out = put_number(out, file->tablespace);
	out = put_number(out, file->database);
	out = put_number(out, file->file);
	out = put_number(out, file->relid);
	out = put_string(out, file->schema);
	out = put_string(out, file->table);
	return (int) (out - payload);
}

/* Decode a payload into *file.  Return NULL, or the reason why the payload is malformed. */
const char *
file_decode(FileRecord *file, const uint8 *payload, Size length)
{
	Payload in = {payload, payload + length};
	uint8 tag = (uint8) get_bytes(&in, 1);

	if ((tag & ~TAG_IS_INTERNAL) >= FILE_EVENTS)
		return "its event is not known";

	file->event = (FileEvent) (tag & ~TAG_IS_INTERNAL);
	file->is_internal = (tag & TAG_IS_INTERNAL) != 0;
	file->tablespace = get_number(&in);
	file->database = get_number(&in);
	file->file = get_number(&in);
	file->relid = get_number(&in);
	get_string(&in, file->schema);
	get_string(&in, file->table);
	return payload_finish(&in);
}

/* Like file_decode(), for the record that a WAL reader is on. */
const char *
file_decode_record(FileRecord *file, XLogReaderState *record)
{
	const char *error = check_main_data_alone(record);

	if (error)
		return error;
	return file_decode(file, (const uint8 *) XLogRecGetData(record), XLogRecGetDataLen(record));
}

const char *
file_event_name(FileEvent event)
{
	static const char *const names[FILE_EVENTS] = {
		[FILE_TRUNCATED] = "truncated", [FILE_DROPPED] = "dropped",
		[FILE_REPLACED] = "replaced",	[FILE_COPY_BEGINS] = "copy begins",
		[FILE_COPY_ENDS] = "copy ends",
	};

	return names[event];
}
