/*-------------------------------------------------------------------------
 *
 * change.h
 *	  What one row of remote_wal.changes() is made from.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_INSPECT_CHANGE_H
#define REMOTE_WAL_INSPECT_CHANGE_H

#include "access/transam.h"
#include "datatype/timestamp.h"

#include "inspect/file_names.h"

/*
 * What sets one row of the result apart from the others.  Keys are hashed and sorted as bytes,
 * so the struct must have no padding.  The XID comes first, so that sorting brings an XID's
 * keys together.  "statement" is 0 if no command record was seen, and "user_hash" is 0 if no
 * user record was.
 */
typedef struct ChangeKey
{
	TransactionId xid;
	uint32 statement;
	uint32 depth;
	uint32 after_copy; /* 1 if a rewrite had finished filling the file */
	uint64 query_id;
	uint64 user_hash;
	const NamedFile *file; /* its entry stays at this address for the whole call */
} ChangeKey;

typedef enum Outcome
{
	OUTCOME_UNKNOWN,
	OUTCOME_COMMITTED,
	OUTCOME_ABORTED,
} Outcome;

/* How a transaction or subtransaction ended */
typedef struct Ending
{
	Outcome outcome;
	TransactionId top_xid; /* invalid if the record does not tell */
	TimestampTz time;
} Ending;

/* Which command, if any, removed all of a file's rows at once */
typedef enum Emptied
{
	EMPTIED_BY_NOTHING,
	EMPTIED_BY_TRUNCATE,
	EMPTIED_BY_DROP,
} Emptied;

/* The rows that one statement of one XID changed in one file, as counts */
typedef struct Change
{
	ChangeKey key;
	XLogRecPtr start_lsn;
	FullTransactionId xid;
	TransactionId top_xid; /* invalid if no command record was seen */
	CommandId command_id;
	uint64 client_query_id;
	int64 inserted;
	int64 updated;
	int64 deleted;
	Emptied emptied;
	Ending ending;
	int user_length;
	uint8 *user; /* the user record's payload, or NULL */
} Change;

#endif
