/*-------------------------------------------------------------------------
 *
 * change_rows.c
 *	  Turning finished changes into the rows of remote_wal.changes().
 *
 * changes.c counts heap records, and passes the counts here as Change structs.  Most become a
 * row as soon as their transaction ends.  Two kinds must wait for the end of the range of WAL.
 * One is a change to a file whose table is unknown, since a later file record may name the
 * table.  The other is a "part": the counts that a change had so far when changes.c needed to
 * free memory.  Both go into a tuplesort, which spills to disk.  So do the endings (commit or
 * abort) of the XIDs that may have parts.
 *
 * The sort compares bytes, and an item begins with its key.  So the items of one XID come
 * together, its ending comes first, and the parts of one change are neighbours.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"
#include "utils/xid8.h"

#include "common/result.h"
#include "common/utf8.h"
#include "inspect/change_rows.h"
#include "wal/user_record.h"

enum
{
	COL_START_LSN,
	COL_XID,
	COL_TOP_XID,
	COL_OUTCOME,
	COL_ENDED_AT,
	COL_RELATION,
	COL_RELATION_NAME,
	COL_RELDATABASE,
	COL_RELFILENODE,
	COL_INSERTED,
	COL_UPDATED,
	COL_DELETED,
	COL_EMPTIED_BY,
	COL_STATEMENT,
	COL_DEPTH,
	COL_COMMAND_ID,
	COL_QUERY_ID,
	COL_CLIENT_QUERY_ID,
	COL_USER, /* the first of USER_FIELDS columns */
	COLUMNS = COL_USER + USER_FIELDS
};

struct ChangeRows
{
	const ReturnSetInfo *result;
	Tuplesortstate *deferred; /* of byteas that hold a Change and its user's payload */
	Datum outcomes[OUTCOME_ABORTED + 1];
	Datum emptiers[EMPTIED_BY_DROP + 1];

	/* The user columns of the last row that had any, since most rows repeat them */
	MemoryContext user_context;
	uint64 user_hash;
	Datum user_values[USER_FIELDS];
};

/* Set up the SQL function's result, and the sort for the changes that must wait. */
ChangeRows *
change_rows_begin(FunctionCallInfo fcinfo)
{
	ChangeRows *rows = palloc0(sizeof(ChangeRows));

	rows->result = result_set(fcinfo, COLUMNS);
	rows->deferred = tuplesort_begin_datum(BYTEAOID, ByteaLessOperator, InvalidOid, false, work_mem,
										   NULL, TUPLESORT_NONE);
	rows->outcomes[OUTCOME_COMMITTED] = CStringGetTextDatum("committed");
	rows->outcomes[OUTCOME_ABORTED] = CStringGetTextDatum("aborted");
	rows->emptiers[EMPTIED_BY_TRUNCATE] = CStringGetTextDatum("truncate");
	rows->emptiers[EMPTIED_BY_DROP] = CStringGetTextDatum("drop");
	rows->user_context =
		AllocSetContextCreate(CurrentMemoryContext, "remote_wal user", ALLOCSET_DEFAULT_SIZES);
	return rows;
}

/* Fill in the user columns.  Decoding cannot fail, since changes.c has checked the user record. */
static void
describe_user(ChangeRows *rows, const Change *change, Datum *values, bool *nulls)
{
	if (change->user && change->key.user_hash != rows->user_hash)
	{
		MemoryContext caller = MemoryContextSwitchTo(rows->user_context);
		UserRecord user;

		MemoryContextReset(rows->user_context);
		(void) user_decode(&user, change->key.xid, change->user, change->user_length);
		for (int i = 0; i < USER_FIELDS; i++)
			rows->user_values[i] = CStringGetTextDatum(utf8_to_server(user.fields[i]));
		rows->user_hash = change->key.user_hash;
		MemoryContextSwitchTo(caller);
	}
	for (int i = 0; i < USER_FIELDS; i++)
	{
		values[COL_USER + i] = rows->user_values[i];
		nulls[COL_USER + i] = change->user == NULL;
	}
}

/* Fill in the columns that say which transaction made a change, and how that ended. */
static void
describe_transaction(const ChangeRows *rows, const Change *change, Datum *values, bool *nulls)
{
	TransactionId top_xid =
		TransactionIdIsValid(change->top_xid) ? change->top_xid : change->ending.top_xid;
	uint32 subxact = change->key.xid - top_xid;

	values[COL_XID] = FullTransactionIdGetDatum(change->xid);
	values[COL_TOP_XID] =
		FullTransactionIdGetDatum(FullTransactionIdFromU64(U64FromFullTransactionId(change->xid) -
														   subxact));
	nulls[COL_TOP_XID] = !TransactionIdIsValid(top_xid);
	values[COL_OUTCOME] = rows->outcomes[change->ending.outcome];
	values[COL_ENDED_AT] = TimestampTzGetDatum(change->ending.time);
	nulls[COL_OUTCOME] = nulls[COL_ENDED_AT] = change->ending.outcome == OUTCOME_UNKNOWN;
}

/*
 * Add a whole change to the result, unless its file is omitted or it counts only the rows that
 * a table rewrite copied.
 */
static void
put_row(ChangeRows *rows, const Change *change)
{
	const ChangeKey *key = &change->key;
	const NamedFile *file = key->file;
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {0};

	if (file->identity == FILE_IS_OMITTED || change->start_lsn < file->copied_until)
		return;

	values[COL_START_LSN] = LSNGetDatum(change->start_lsn);
	describe_transaction(rows, change, values, nulls);

	values[COL_RELATION] = ObjectIdGetDatum(file->relid);
	nulls[COL_RELATION] = !OidIsValid(file->relid);
	values[COL_RELATION_NAME] = PointerGetDatum(file->name);
	nulls[COL_RELATION_NAME] = file->name == NULL;
	values[COL_RELDATABASE] = ObjectIdGetDatum(LocatorDatabase(file->locator));
	values[COL_RELFILENODE] = ObjectIdGetDatum(LocatorNumber(file->locator));

	values[COL_INSERTED] = Int64GetDatum(change->inserted);
	values[COL_UPDATED] = Int64GetDatum(change->updated);
	values[COL_DELETED] = Int64GetDatum(change->deleted);
	values[COL_EMPTIED_BY] = rows->emptiers[change->emptied];
	nulls[COL_EMPTIED_BY] = change->emptied == EMPTIED_BY_NOTHING;

	values[COL_STATEMENT] = Int64GetDatum(key->statement);
	values[COL_DEPTH] = Int32GetDatum((int32) key->depth);
	values[COL_COMMAND_ID] = Int64GetDatum(change->command_id);
	nulls[COL_STATEMENT] = nulls[COL_DEPTH] = nulls[COL_COMMAND_ID] = key->statement == 0;
	values[COL_QUERY_ID] = Int64GetDatum((int64) key->query_id);
	nulls[COL_QUERY_ID] = key->query_id == 0;
	values[COL_CLIENT_QUERY_ID] = Int64GetDatum((int64) change->client_query_id);
	nulls[COL_CLIENT_QUERY_ID] = change->client_query_id == 0;
	describe_user(rows, change, values, nulls);

	tuplestore_putvalues(rows->result->setResult, rows->result->setDesc, values, nulls);
}

/* Keep a part of a change until the end of the range, when it is put together with the others. */
void
change_rows_add_part(ChangeRows *rows, const Change *change)
{
	Size size = VARHDRSZ + sizeof(Change) + change->user_length;
	bytea *item = palloc(size);

	SET_VARSIZE(item, size);
	memcpy(VARDATA(item), change, sizeof(Change));
	if (change->user)
		memcpy(VARDATA(item) + sizeof(Change), change->user, change->user_length);
	tuplesort_putdatum(rows->deferred, PointerGetDatum(item), false);
	pfree(item);
}

/*
 * Keep the ending of an XID that may have parts.  The item's key is all zeros but for the XID,
 * so it sorts ahead of those parts.
 */
void
change_rows_add_ending(ChangeRows *rows, TransactionId xid, const Ending *ending)
{
	Change item = {.key.xid = xid, .ending = *ending};

	change_rows_add_part(rows, &item);
}

/*
 * Add a whole change, whose ending is final.  If we do not know its table yet, keep the change
 * until the end of the range, since a later file record may name the table.
 */
void
change_rows_add(ChangeRows *rows, const Change *change)
{
	if (change->key.file->identity == FILE_IS_UNKNOWN)
		change_rows_add_part(rows, change);
	else
		put_row(rows, change);
}

/* Read the next item of the sort into *change, with its user's payload in "user". */
static bool
next_deferred(ChangeRows *rows, Change *change, uint8 *user)
{
	Datum value;
	bool isnull;
	const char *data;

	CHECK_FOR_INTERRUPTS();
	if (!SortedDatumCopy(rows->deferred, &value, &isnull))
		return false;

	data = VARDATA(DatumGetPointer(value));
	memcpy(change, data, sizeof(Change));
	memcpy(user, data + sizeof(Change), change->user_length);
	change->user = change->user_length > 0 ? user : NULL;
	pfree(DatumGetPointer(value));
	return true;
}

/* Add a part to the sum of the other parts of its change. */
static void
add_to_sum(Change *sum, const Change *part)
{
	if (part->start_lsn < sum->start_lsn)
	{
		sum->start_lsn = part->start_lsn;
		sum->command_id = part->command_id;
	}
	if (sum->client_query_id == 0)
		sum->client_query_id = part->client_query_id;
	sum->inserted += part->inserted;
	sum->updated += part->updated;
	sum->deleted += part->deleted;
	sum->emptied = Max(sum->emptied, part->emptied);
}

/*
 * Make rows of the changes that waited in the sort, adding up the parts of each.  Call this
 * once the whole range has been read.  An item that has no file is an XID's ending.
 */
void
change_rows_finish(ChangeRows *rows)
{
	Change ended = {0};
	Change sum = {0};
	Change item;
	uint8 sum_user[USER_MAX_PAYLOAD];
	uint8 item_user[USER_MAX_PAYLOAD];

	tuplesort_performsort(rows->deferred);
	while (next_deferred(rows, &item, item_user))
	{
		if (item.key.file == NULL)
			ended = item;
		else if (memcmp(&item.key, &sum.key, sizeof(ChangeKey)) == 0)
			add_to_sum(&sum, &item);
		else
		{
			if (sum.key.file != NULL)
				put_row(rows, &sum);
			sum = item;
			if (item.user)
				sum.user = memcpy(sum_user, item_user, item.user_length);
			if (item.key.xid == ended.key.xid)
				sum.ending = ended.ending;
		}
	}
	if (sum.key.file != NULL)
		put_row(rows, &sum);
	tuplesort_end(rows->deferred);
}
