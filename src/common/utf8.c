/*-------------------------------------------------------------------------
 *
 * utf8.c
 *	  Text in our records, which is UTF-8 whatever the database uses.
 *
 * Our user records and file records hold text, such as the names of roles and tables.  A record
 * can be read from a database with another encoding, and logical decoding has no catalogs with
 * which to convert.  So text is converted to UTF-8 when it is written.
 *
 * No text may make a write or a reader fail.  A role's name can be in another database's
 * encoding, and SQL_ASCII holds any bytes, so whatever is invalid or has no equivalent becomes
 * a question mark.  This file keeps no state.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_conversion.h"
#include "catalog/pg_namespace.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "utils/json.h"

#include "common/utf8.h"

/*
 * Return the database's encoding.  We treat SQL_ASCII as UTF-8, so that bytes which are valid
 * UTF-8 are kept.
 */
static int
database_encoding(void)
{
	return GetDatabaseEncoding() == PG_SQL_ASCII ? PG_UTF8 : GetDatabaseEncoding();
}

/*
 * Convert as much of the start of a string as can be converted, and return how many bytes
 * that was.  The string is valid in its encoding.  "proc" is the conversion, if there is one.
 */
static int
append_convertible(StringInfo result, const char *string, int length, Oid proc, int from, int to)
{
	int used = 0;

	if (OidIsValid(proc))
	{
		int room = (length + 1) * MAX_CONVERSION_GROWTH + 1;

		enlargeStringInfo(result, room);
		used =
			pg_do_encoding_conversion_buf(proc, from, to, (unsigned char *) string, length,
										  (unsigned char *) result->data + result->len, room, true);
		result->len += (int) strlen(result->data + result->len);
		return used;
	}

	/*
	 * With no conversion, copy everything if the encodings are the same.  Otherwise copy only
	 * ASCII, on which all of the server's encodings agree.
	 */
	while (used < length && (from == to || !IS_HIGHBIT_SET(string[used])))
		used++;
	appendBinaryStringInfo(result, string, used);
	return used;
}

/* Return a converted copy of a string.  This reads a catalog if the encodings differ. */
static char *
convert(const char *string, int length, int from, int to)
{
	Oid proc = from == to ? InvalidOid : FindDefaultConversion(PG_CATALOG_NAMESPACE, from, to);
	const char *end = string + length;
	StringInfoData result;

	initStringInfo(&result);
	while (string < end)
	{
		int valid = pg_encoding_verifymbstr(from, string, (int) (end - string));
		int used = append_convertible(&result, string, valid, proc, from, to);

		string += used;
		if (string < end)
		{
			appendStringInfoChar(&result, '?');
			string += used < valid ? pg_encoding_mblen(from, string) : 1;
		}
	}
	return result.data;
}

/*
 * Convert a string from the database's encoding into a buffer of "size" bytes.  What does not
 * fit is cut off at a character boundary.
 */
void
utf8_from_server(char *result, int size, const char *string)
{
	/*
	 * Look at no more of a long string than it takes to fill the buffer if every character
	 * shrinks to one byte.
	 */
	int length = (int) strnlen(string, (Size) size * MAX_MULTIBYTE_CHAR_LEN);
	char *converted;

	if (length < size && pg_is_ascii(string))
	{
		memcpy(result, string, length + 1);
		return;
	}

	converted = convert(string, length, database_encoding(), PG_UTF8);
	length = pg_encoding_mbcliplen(PG_UTF8, converted, (int) strlen(converted), size - 1);
	strlcpy(result, converted, length + 1);
	pfree(converted);
}

/* Return a copy of a record's string in the database's encoding. */
char *
utf8_to_server(const char *string)
{
	if (pg_is_ascii(string))
		return pstrdup(string);
	return convert(string, (int) strlen(string), PG_UTF8, database_encoding());
}

/*
 * Append a record's string as a JSON string that consists of ASCII.  Output plugins treat a
 * message's bytes in different ways, and ASCII comes through all of them.
 */
void
utf8_append_json(StringInfo buffer, const char *string)
{
	char *valid = convert(string, (int) strlen(string), PG_UTF8, PG_UTF8);
	StringInfoData json;

	initStringInfo(&json);
	escape_json(&json, valid);
	for (const unsigned char *next = (unsigned char *) json.data; *next; next += pg_utf_mblen(next))
	{
		uint32 code = utf8_to_unicode(next);

		if (code < 0x7F)
			appendStringInfoChar(buffer, (char) code);
		else if (code < 0x10000)
			appendStringInfo(buffer, "\\u%04x", code);
		else
			appendStringInfo(buffer, "\\u%04x\\u%04x", 0xD800 + ((code - 0x10000) >> 10),
							 0xDC00 + (code & 0x3FF));
	}
	pfree(json.data);
	pfree(valid);
}
