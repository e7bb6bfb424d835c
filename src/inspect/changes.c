/*-------------------------------------------------------------------------
 *
 * changes.c
 *	  remote_wal.changes(): who changed which table, by which statement.
 *
 * One pass over a range of WAL counts the server's own heap records.  Each is attributed to the
 * statement and the user that its transaction's last command record and user record name, if
 * there are any.  A "change" here is the counts for one row of the result (see change.h).  It
 * is "open", and kept in memory, until a commit or abort record ends its XID.  We then hand it
 * over to change_rows.c, which makes the row.
 *
 * To bound memory, when too many changes are open we hand all of them over unfinished, as
 * "parts".  change_rows.c can spill parts to disk, and adds them up at the end.  From then on,
 * an XID that may have parts hands over the rest of its counts as parts too.  What stays in
 * memory is one small entry for each transaction that is running at that point of the WAL, and
 * one for each file.
 *
 * All state is private to one call.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/xact.h"
#include "catalog/pg_control.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "utils/hsearch.h"

#include "inspect/change_rows.h"
#include "inspect/listing.h"
#include "inspect/reader.h"

/* The most changes and XIDs that are kept open.  Together they take about 2 MB. */
#define MAX_OPEN 8192

/* What a top-level transaction's last command record and user record said */
typedef struct Transaction
{
	TransactionId top_xid; /* hash key */
	CommandRecord command; /* its statement is 0 if none has been seen */
	uint64 client_query_id;
	uint64 user_hash;
	int user_length;
	uint8 *user; /* the user record's payload, or NULL */
} Transaction;

typedef struct OpenChange
{
	Change change; /* must be first, since it begins with the hash key */
	slist_node link;
} OpenChange;

/* A transaction or subtransaction that has not ended */
typedef struct OpenXid
{
	TransactionId xid;	   /* hash key */
	TransactionId top_xid; /* invalid if no command record has had this XID */
	slist_head changes;
	Change *last; /* where its last heap record was counted, or NULL after a command record */
} OpenXid;

/* The state of one call of remote_wal.changes() */
typedef struct Tally
{
	FileNames *files;
	ChangeRows *rows;
	HTAB *transactions; /* of Transaction */
	HTAB *xids;			/* of OpenXid */
	HTAB *changes;		/* of OpenChange */
	OpenXid *last_xid;	/* the last that was looked up, or NULL */

	/* The newest XID that may have handed over parts, or invalid if none has */
	TransactionId newest_with_parts;

	/* An XID with its epoch, near those that are being read.  It is invalid until one is seen. */
	FullTransactionId nearby_xid;
	FullTransactionId next_xid; /* the server's, when the call began */
} Tally;

SQL_FUNCTION(remote_wal_changes);

/*
 * Return an XID with its epoch, which heap records do not have.  Command records and
 * checkpoints have one, so we take the epoch that puts the XID nearest to the last of those.
 * Before we have read any, we take the latest epoch in which the server has used the XID.
 */
static FullTransactionId
with_epoch(const Tally *tally, TransactionId xid)
{
	uint64 nearby = U64FromFullTransactionId(tally->nearby_xid);
	uint64 next = U64FromFullTransactionId(tally->next_xid);

	if (FullTransactionIdIsValid(tally->nearby_xid))
		return FullTransactionIdFromU64(nearby + (int32) (xid - (uint32) nearby));
	return FullTransactionIdFromU64(next - (uint32) ((uint32) next - xid));
}

/* Return a top-level transaction's entry, which is made if it is new. */
static Transaction *
enter_transaction(Tally *tally, TransactionId top_xid)
{
	bool found;
	Transaction *transaction = hash_search(tally->transactions, &top_xid, HASH_ENTER, &found);

	if (!found)
		*transaction = (Transaction){.top_xid = top_xid};
	return transaction;
}

/* Return the transaction whose last command record has this XID, or NULL if there is none. */
static const Transaction *
announcing_transaction(const Tally *tally, const OpenXid *open)
{
	const Transaction *transaction =
		hash_search(tally->transactions, &open->top_xid, HASH_FIND, NULL);

	if (transaction == NULL || transaction->command.statement == 0 ||
		XidFromFullTransactionId(command_xid(&transaction->command)) != open->xid)
		return NULL;
	return transaction;
}

/* Hand over all of an XID's changes, as parts or as whole changes, and free them. */
static void
close_changes(Tally *tally, OpenXid *open, const Ending *ending, bool as_parts)
{
	while (!slist_is_empty(&open->changes))
	{
		OpenChange *entry = slist_container(OpenChange, link, slist_pop_head_node(&open->changes));
		Change *change = &entry->change;

		change->ending = *ending;
		if (as_parts)
			change_rows_add_part(tally->rows, change);
		else
			change_rows_add(tally->rows, change);
		if (change->user)
			pfree(change->user);
		hash_search(tally->changes, &change->key, HASH_REMOVE, NULL);
	}
	open->last = NULL;
}

/*
 * Hand over all open changes as parts, and forget the XIDs too.  We keep only an XID that its
 * transaction's last command record has, since that command may still be running.  Any other
 * XID gets a new command record before it changes anything, and is then entered again.
 */
static void
close_all_as_parts(Tally *tally)
{
	const Ending unknown = {OUTCOME_UNKNOWN};
	HASH_SEQ_STATUS scan;
	OpenXid *open;

	tally->last_xid = NULL;
	hash_seq_init(&scan, tally->xids);
	while ((open = hash_seq_search(&scan)) != NULL)
	{
		if (!TransactionIdIsValid(tally->newest_with_parts) ||
			TransactionIdFollows(open->xid, tally->newest_with_parts))
			tally->newest_with_parts = open->xid;
		close_changes(tally, open, &unknown, true);
		if (announcing_transaction(tally, open) == NULL)
			hash_search(tally->xids, &open->xid, HASH_REMOVE, NULL);
	}
}

/*
 * Make room for one more XID and one more change.  This may free any OpenXid or Change, so the
 * caller must hold no pointer to one.  The limit grows by one for each running transaction,
 * since each may have an XID that cannot be freed.
 */
static void
make_room(Tally *tally)
{
	if (hash_get_num_entries(tally->changes) + hash_get_num_entries(tally->xids) >=
		MAX_OPEN + hash_get_num_entries(tally->transactions))
		close_all_as_parts(tally);
}

/* Return an XID's entry, which is made if it is new.  The caller has called make_room(). */
static OpenXid *
enter_xid(Tally *tally, TransactionId xid)
{
	bool found;

	if (tally->last_xid && tally->last_xid->xid == xid)
		return tally->last_xid;

	tally->last_xid = hash_search(tally->xids, &xid, HASH_ENTER, &found);
	if (!found)
		*tally->last_xid = (OpenXid){.xid = xid};
	return tally->last_xid;
}

/* Return the change that a record counts towards, which is made if it is new. */
static Change *
enter_change(Tally *tally, XLogReaderState *record, const NamedFile *file)
{
	OpenXid *open;
	const Transaction *transaction;
	Change change;
	OpenChange *entry;
	bool found;

	make_room(tally);
	open = enter_xid(tally, XLogRecGetXid(record));
	change = (Change){
		.key = {.xid = open->xid,
				.after_copy = file->copied_until != 0 && file->copied_until <= record->ReadRecPtr,
				.file = file},
		.start_lsn = record->ReadRecPtr,
		.xid = with_epoch(tally, open->xid),
		.top_xid = open->top_xid,
	};

	transaction = announcing_transaction(tally, open);
	if (transaction)
	{
		change.key.statement = transaction->command.statement;
		change.key.depth = transaction->command.depth;
		change.key.query_id = transaction->command.query_id;
		change.key.user_hash = transaction->user_hash;
		change.command_id = transaction->command.command_id;
		change.client_query_id = transaction->client_query_id;
		change.user_length = transaction->user_length;
	}

	entry = hash_search(tally->changes, &change.key, HASH_ENTER, &found);
	if (!found)
	{
		if (change.user_length > 0)
			change.user = memcpy(palloc(change.user_length), transaction->user, change.user_length);
		entry->change = change;
		slist_push_head(&open->changes, &entry->link);
	}
	return open->last = &entry->change;
}

/* Return the change that a heap record counts towards, or NULL if its file is left out. */
static Change *
change_of(Tally *tally, XLogReaderState *record)
{
	const RelFileLocator *locator = &BlockLocator(XLogRecGetBlock(record, 0));
	const OpenXid *open = tally->last_xid;
	const NamedFile *file;

	if (open == NULL || open->xid != XLogRecGetXid(record))
	{
		TransactionId xid = XLogRecGetXid(record);

		open = tally->last_xid = hash_search(tally->xids, &xid, HASH_FIND, NULL);
	}

	/*
	 * A bulk write has many records in a row for one change, so reuse the XID's last change if
	 * it is for this file and does not date from before the end of a rewrite's copying.
	 */
	if (open && open->last && RelFileLocatorEquals(open->last->key.file->locator, *locator) &&
		open->last->start_lsn >= open->last->key.file->copied_until)
		return open->last;

	file = file_names_get(tally->files, locator);
	if (file->identity == FILE_IS_OMITTED || record->ReadRecPtr < file->copied_until)
		return NULL;
	return enter_change(tally, record, file);
}

/*
 * Count a Heap or Heap2 record.  A speculative insertion counts when it is confirmed, and not at
 * all if it is taken back.
 */
static void
read_heap_record(Tally *tally, XLogReaderState *record)
{
	uint8 op = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	const void *data = XLogRecGetData(record);
	int inserted = 0;
	bool updated = false;
	bool deleted = false;
	Change *change;

	if (XLogRecGetRmid(record) == RM_HEAP2_ID)
		inserted =
			op == XLOG_HEAP2_MULTI_INSERT ? ((const xl_heap_multi_insert *) data)->ntuples : 0;
	else if (op == XLOG_HEAP_INSERT)
		inserted = !(((const xl_heap_insert *) data)->flags & XLH_INSERT_IS_SPECULATIVE);
	else if (op == XLOG_HEAP_CONFIRM)
		inserted = 1;
	else if (op == XLOG_HEAP_DELETE)
		deleted = !(((const xl_heap_delete *) data)->flags & XLH_DELETE_IS_SUPER);
	else
		updated = op == XLOG_HEAP_UPDATE || op == XLOG_HEAP_HOT_UPDATE;

	if ((inserted > 0 || updated || deleted) && (change = change_of(tally, record)) != NULL)
	{
		change->inserted += inserted;
		change->updated += updated;
		change->deleted += deleted;
	}
}

/*
 * Keep a command record, to which the next heap records of its XID are attributed.  The query
 * id of the client's statement is known only once we have seen a record at depth 0 for it.
 */
static void
read_command_record(Tally *tally, XLogReaderState *record)
{
	CommandRecord command;
	Transaction *transaction;
	OpenXid *open;

	listing_check(record, command_decode_record(&command, record));
	make_room(tally);
	tally->nearby_xid = command.top_xid;

	transaction = enter_transaction(tally, XidFromFullTransactionId(command.top_xid));
	if (command.depth == 0)
		transaction->client_query_id = command.query_id;
	else if (command.statement != transaction->command.statement)
		transaction->client_query_id = 0;
	transaction->command = command;

	open = enter_xid(tally, XLogRecGetXid(record));
	open->top_xid = transaction->top_xid;
	open->last = NULL;
}

/*
 * Keep a user record's payload for its transaction.  A command record always follows, and the
 * heap records after that one are attributed to this user.
 */
static void
read_user_record(Tally *tally, XLogReaderState *record)
{
	UserRecord user;
	Transaction *transaction;
	uint8 payload[USER_MAX_PAYLOAD];
	int length;

	listing_check(record, user_decode_record(&user, record));
	transaction = enter_transaction(tally, XLogRecGetXid(record) - user.subxact);

	/* One user must have one hash, whichever subtransaction wrote the record. */
	user.subxact = 0;
	length = user_encode(&user, payload);
	if (transaction->user)
		pfree(transaction->user);
	transaction->user = memcpy(palloc(length), payload, length);
	transaction->user_length = length;
	transaction->user_hash = hash_bytes_extended(payload, length, 0) | 1;
}

/*
 * Learn a file's table from a file record.  A TRUNCATE or a DROP is also a change to report,
 * although it has no heap records to count.
 */
static void
read_file_record(Tally *tally, XLogReaderState *record)
{
	FileRecord event;
	const NamedFile *file;

	listing_check(record, file_decode_record(&event, record));
	file = file_names_learn(tally->files, &event, record->ReadRecPtr);
	if ((event.event == FILE_TRUNCATED || event.event == FILE_DROPPED) &&
		file->identity != FILE_IS_OMITTED && TransactionIdIsValid(XLogRecGetXid(record)))
		enter_change(tally, record, file)->emptied =
			event.event == FILE_TRUNCATED ? EMPTIED_BY_TRUNCATE : EMPTIED_BY_DROP;
}

/* Hand over an XID's changes with their ending, and forget the XID. */
static void
end_xid(Tally *tally, TransactionId xid, const Ending *ending)
{
	OpenXid *open = hash_search(tally->xids, &xid, HASH_FIND, NULL);
	bool may_have_parts = TransactionIdIsValid(tally->newest_with_parts) &&
						  TransactionIdPrecedesOrEquals(xid, tally->newest_with_parts);

	if (may_have_parts && ending->outcome != OUTCOME_UNKNOWN)
		change_rows_add_ending(tally->rows, xid, ending);
	if (open)
	{
		close_changes(tally, open, ending, may_have_parts);
		hash_search(tally->xids, &xid, HASH_REMOVE, NULL);
		tally->last_xid = NULL;
	}
}

/*
 * End a transaction or subtransaction, and the subtransactions that its commit or abort record
 * lists.
 */
static void
end_xids(Tally *tally, TransactionId xid, const TransactionId *subxacts, int nsubxacts,
		 const Ending *ending)
{
	Transaction *transaction = hash_search(tally->transactions, &xid, HASH_FIND, NULL);

	end_xid(tally, xid, ending);
	for (int i = 0; i < nsubxacts; i++)
		end_xid(tally, subxacts[i], ending);

	if (transaction)
	{
		if (transaction->user)
			pfree(transaction->user);
		hash_search(tally->transactions, &xid, HASH_REMOVE, NULL);
	}
}

/*
 * Read a commit or abort record.  An abort record does not say whether its XID is a
 * subtransaction's, so it gives no top-level XID unless the transaction was prepared.
 */
static void
read_transaction_record(Tally *tally, XLogReaderState *record)
{
	uint8 info = XLogRecGetInfo(record);
	uint8 op = info & XLOG_XACT_OPMASK;

	if (op == XLOG_XACT_COMMIT || op == XLOG_XACT_COMMIT_PREPARED)
	{
		xl_xact_parsed_commit commit;
		Ending ending = {OUTCOME_COMMITTED};

		ParseCommitRecord(info, (xl_xact_commit *) XLogRecGetData(record), &commit);
		ending.top_xid = op == XLOG_XACT_COMMIT ? XLogRecGetXid(record) : commit.twophase_xid;
		ending.time = commit.xact_time;
		end_xids(tally, ending.top_xid, commit.subxacts, commit.nsubxacts, &ending);
	}
	else if (op == XLOG_XACT_ABORT || op == XLOG_XACT_ABORT_PREPARED)
	{
		xl_xact_parsed_abort abort;
		Ending ending = {OUTCOME_ABORTED};

		ParseAbortRecord(info, (xl_xact_abort *) XLogRecGetData(record), &abort);
		ending.top_xid = abort.twophase_xid;
		ending.time = abort.xact_time;
		end_xids(tally, op == XLOG_XACT_ABORT ? XLogRecGetXid(record) : abort.twophase_xid,
				 abort.subxacts, abort.nsubxacts, &ending);
	}
}

/* Pass a record to the function for its kind.  A checkpoint only tells us the XID epoch. */
static void
read_record(Tally *tally, XLogReaderState *record)
{
	uint8 op = XLogRecGetInfo(record) & XLR_RMGR_INFO_MASK;

	switch (XLogRecGetRmid(record))
	{
		case RM_HEAP_ID:
		case RM_HEAP2_ID:
			read_heap_record(tally, record);
			break;
		case RM_XACT_ID:
			read_transaction_record(tally, record);
			break;
		case RM_XLOG_ID:
			if (op == XLOG_CHECKPOINT_ONLINE || op == XLOG_CHECKPOINT_SHUTDOWN)
				tally->nearby_xid = ((const CheckPoint *) XLogRecGetData(record))->nextXid;
			break;
		case REMOTE_WAL_RMGR_ID:
			if (record_kind(record) == RECORD_COMMAND)
				read_command_record(tally, record);
			else if (record_kind(record) == RECORD_USER)
				read_user_record(tally, record);
			else if (record_kind(record) == RECORD_FILE)
				read_file_record(tally, record);
			break;
		default:
			break;
	}
}

static HTAB *
create_table(const char *name, Size key_size, Size entry_size)
{
	HASHCTL options = {.keysize = key_size, .entrysize = entry_size, .hcxt = CurrentMemoryContext};

	return hash_create(name, 256, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* SQL function: list the changes between two LSNs, to one relation or to all. */
Datum
remote_wal_changes(PG_FUNCTION_ARGS)
{
	Tally tally = {.rows = change_rows_begin(fcinfo)};
	Reader *reader;
	XLogReaderState *record;

	/*
	 * Lock the relation before the reader fixes the end of the range, so that no rewrite can
	 * come in between.
	 */
	tally.files =
		file_names_create(PG_ARGISNULL(2) ? NIL : listing_tables(PG_GETARG_OID(2), "row changes"));
	tally.transactions =
		create_table("remote_wal transactions", sizeof(TransactionId), sizeof(Transaction));
	tally.xids = create_table("remote_wal open XIDs", sizeof(TransactionId), sizeof(OpenXid));
	tally.changes = create_table("remote_wal open changes", sizeof(ChangeKey), sizeof(OpenChange));

	reader = reader_begin_call(fcinfo);
	tally.next_xid = ReadNextFullTransactionId();
	while ((record = reader_next(reader)) != NULL)
		read_record(&tally, record);
	reader_end(reader);

	close_all_as_parts(&tally);
	change_rows_finish(tally.rows);
	PG_RETURN_VOID();
}
