/*-------------------------------------------------------------------------
 *
 * announce.c
 *	  Announcing the command that the next row changes belong to.
 *
 * The invariant: a change belongs to the last command record before it that has the
 * same XID.  A trigger's changes come between those of its statement, so a command
 * can be announced many times.
 *
 * The state here is private to the backend.  A command record names no page, so writing
 * one needs no page lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xloginsert.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "replication/origin.h"
#include "utils/memutils.h"

#include "command/announce.h"
#include "common/stats.h"
#include "compat.h"
#include "wal/command_record.h"
#include "wal/dry_run.h"
#include "wal/logged_table.h"
#include "wal/settings.h"

#include QUERY_ID_HEADER

/* What this transaction's last command record said */
typedef struct Announced
{
	TransactionId xid; /* invalid if the next change needs a record in any case */
	CommandId command_id;
	uint32 statement;
	bool applied; /* was it for changes that an apply worker makes itself? */
	Attribution attribution;
} Announced;

static Announced last;

/*
 * Insert a command record, or only count it in a dry run.  The record carries the
 * replication origin, so that decoding can filter it like the changes that follow.
 */
static void
insert_record(const CommandRecord *command)
{
	uint64 wal_bytes_before = pgWalUsage.wal_bytes;
	uint8 payload[COMMAND_MAX_PAYLOAD];
	uint8 opcode;
	int length = command_encode(command, payload, &opcode);

	if (transaction_wal_settings()->dry_run)
	{
		int origin = SessionOrigin() != InvalidReplOriginId ? 1 + sizeof(ReplOriginId) : 0;

		dry_run_count_record(origin + SizeOfXLogRecordDataHeaderShort + length);
		return;
	}

	XLogBeginInsert();
	XLogRegisterData((char *) payload, length);
	XLogSetRecordFlags(XLOG_INCLUDE_ORIGIN);
	writers_note_record(XLogInsert(REMOTE_WAL_RMGR_ID, opcode));

	stats_add(STATS_COMMAND_RECORDS, 1);
	stats_add(STATS_COMMAND_BYTES, MAXALIGN64(pgWalUsage.wal_bytes - wal_bytes_before));
}

/*
 * Write a command record for command "cid" of the running statement, and remember it.
 * This assigns an XID if there is none yet, because the record must carry the same XID as
 * the changes.
 */
static void
announce(CommandId cid)
{
	TransactionId xid = GetCurrentTransactionId();
	Attribution attribution = statement_stack_attribution();
	bool is_new_statement =
		last.statement == 0 || !same_outermost_statement(&attribution, &last.attribution);
	CommandRecord command = {
		.top_xid = GetTopFullTransactionId(),
		.subxact = xid - GetTopTransactionId(),
		.database = MyDatabaseId,
		.command_id = cid,
		.statement = is_new_statement ? last.statement + 1 : last.statement,
		.depth = attribution.depth,
		.query_id = attribution.query_id,
	};

	Assert(transaction_wal_settings()->log_commands);
	insert_record(&command);
	last = (Announced){
		.xid = xid,
		.command_id = cid,
		.statement = command.statement,
		.applied = !in_statement() && IsLogicalWorker(),
		.attribution = attribution,
	};
}

/* Does the last command record still describe a change that command "cid" makes now? */
static bool
is_announced(CommandId cid)
{
	Attribution now;

	if (!TransactionIdIsValid(last.xid) || last.xid != GetCurrentTransactionIdIfAny())
		return false;

	/*
	 * An apply worker gives each row a command id of its own, which says nothing about the
	 * publisher's commands.  One record therefore serves until a trigger runs a statement.
	 */
	if (last.applied)
		return !in_statement();

	/*
	 * The command id alone is not enough: the last statement of a SQL function can share
	 * its id with the statement that runs next.
	 */
	now = statement_stack_attribution();
	return last.command_id == cid && same_outermost_statement(&last.attribution, &now) &&
		   last.attribution.depth == now.depth && last.attribution.query_id == now.query_id;
}

/*
 * Is this the copy that REPACK CONCURRENTLY brings up to date?  The server keeps those changes
 * out of change streams, so a command record would announce nothing.
 */
static bool
is_repack_copy(Relation rel)
{
	return OidIsValid(rel->rd_rel->relrewrite) && statement_stack_utility() == T_RepackStmt;
}

/*
 * Announce the command that is about to change "rel", if commands are logged and this one
 * needs a record.  Call this before the heap, which may log TOAST rows and row locks ahead
 * of the change itself.
 */
void
command_before_change(Relation rel, CommandId cid)
{
	if (transaction_wal_settings()->log_commands && !is_announced(cid) && is_logged_table(rel) &&
		!is_repack_copy(rel))
		announce(cid);
}

/*
 * Will the server log a TRUNCATE that reaches this relation?  An unlogged partition
 * counts, because a partitioned table's TRUNCATE is logged even if its partitions are not.
 */
static bool
truncate_is_logged(Relation rel)
{
	return is_logged_table(rel) || (rel->rd_rel->relispartition && !RelationUsesLocalBuffers(rel));
}

/*
 * Announce a TRUNCATE, once, when it reaches the storage of its first logged table.  By
 * then its BEFORE triggers have announced their own changes.
 *
 * The heap hooks call this whenever a relation is about to be emptied or to get a new
 * file.  Other statements do that too, and are not announced here.  An apply worker
 * truncates outside any statement.
 */
void
command_before_truncate(Relation rel)
{
	if (!in_statement())
	{
		if (IsLogicalWorker())
			command_before_change(rel, GetCurrentCommandId(false));
	}
	else if (statement_stack_truncate_is_unannounced() && truncate_is_logged(rel) &&
			 transaction_wal_settings()->log_commands)
	{
		announce(GetCurrentCommandId(false));
		statement_stack_note_truncate_announced();

		/*
		 * TRUNCATE may not advance the command counter, so the next change can have the
		 * same command id.  Forget this record, to force a new one.
		 */
		last.xid = InvalidTransactionId;
	}
}

/*
 * Is log_commands on for this transaction, or in force if the transaction has not written
 * yet?  This does not freeze the settings, since the caller's statement may write nothing.
 */
static bool
commands_are_logged(void)
{
	if (wal_settings_are_frozen())
		return transaction_wal_settings()->log_commands;
	return writers_settings().log_commands;
}

/*
 * Return the id that parse analysis gave a utility statement.  The result may be 0 if no
 * command record will need it.
 *
 * pg_stat_statements wipes a utility statement's id, also in a cached plan, so we may have
 * to compute the id again.  The caller's memory can last through many calls, as that of a
 * SQL function does, so we compute it in a context of its own.
 */
uint64
command_utility_query_id(const PlannedStmt *statement, const char *source_text)
{
	Query *query;
	MemoryContext scratch;
	MemoryContext caller;
	uint64 query_id;

	if (statement->queryId != 0 || IsA(statement->utilityStmt, TransactionStmt))
		return statement->queryId;
	if (!commands_are_logged() || !IsQueryIdEnabled())
		return 0;

	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "remote_wal query id", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);

	query = makeNode(Query);
	query->commandType = CMD_UTILITY;
	query->utilityStmt = statement->utilityStmt;
	query->stmt_location = statement->stmt_location;
	query->stmt_len = statement->stmt_len;
	JumbleQueryWithText(query, source_text);
	query_id = query->queryId;

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return query_id;
}

/* Forget the last record, so that the next transaction counts its statements from 1. */
void
command_end_transaction(void)
{
	last.xid = InvalidTransactionId;
	last.statement = 0;
}
