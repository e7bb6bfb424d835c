/*-------------------------------------------------------------------------
 *
 * label_text.c
 *	  The text of a sequence's label: "sync=on, log_ahead=0".
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "parser/scansup.h"

#include "sequence/label_text.h"

/* Raises an error. */
static void
reject(const char *text, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid remote_wal label \"%s\"", text),
			 errdetail_internal("%s", detail),
			 errhint("A label has the form 'sync=on, log_ahead=0'. Either key may be left out. \"sync\" is \"on\" or \"immediate\", and \"log_ahead\" is 0 or more.")));
}

/* A copy of [start, end), without the spaces around it */
static char *
trimmed(const char *start, const char *end)
{
	while (start < end && scanner_isspace(*start))
		start++;
	while (start < end && scanner_isspace(end[-1]))
		end--;
	return pnstrdup(start, end - start);
}

static SequenceSync
parse_sync(const char *text, const char *value)
{
	if (pg_strcasecmp(value, "immediate") == 0)
		return SYNC_IMMEDIATE;
	if (pg_strcasecmp(value, "on") != 0)
		reject(text, psprintf("\"%s\" is not a value for \"sync\".", value));
	return SYNC_ON;
}

static int
parse_log_ahead(const char *text, const char *value)
{
	/* Too many digits give the largest number, which is out of range too. */
	long long number = strtoll(value, NULL, 10);

	if (value[0] == '\0' || value[strspn(value, "0123456789")] != '\0' || number > PG_INT32_MAX)
		reject(text, psprintf("\"%s\" is not a value for \"log_ahead\".", value));
	return (int) number;
}

static void
parse_item(const char *text, const char *item, Label *label)
{
	const char *equals = strchr(item, '=');
	const char *key;
	const char *value;
	bool repeated = false;

	if (equals == NULL)
	{
		reject(text, psprintf("\"%s\" is not of the form key=value.", item));
		return;
	}
	key = trimmed(item, equals);
	value = trimmed(equals + 1, equals + strlen(equals));

	if (pg_strcasecmp(key, "sync") == 0)
	{
		repeated = label->sync != SYNC_OFF;
		label->sync = parse_sync(text, value);
	}
	else if (pg_strcasecmp(key, "log_ahead") == 0)
	{
		repeated = label->log_ahead != NO_LOG_AHEAD_LIMIT;
		label->log_ahead = parse_log_ahead(text, value);
	}
	else
		reject(text, psprintf("\"%s\" is not a known key.", key));

	if (repeated)
		reject(text, psprintf("\"%s\" is given twice.", key));
}

Label
label_parse(const char *text)
{
	Label label = NO_LABEL;
	const char *next = text;

	do
	{
		const char *end = next + strcspn(next, ",");

		parse_item(text, trimmed(next, end), &label);
		next = end;
	} while (*next++ != '\0');
	return label;
}
