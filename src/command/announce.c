/*-------------------------------------------------------------------------
 *
 * announce.c
 *	  Announcing the command that the next row changes belong to.
 *
 * The server's WAL says which transaction changed a row, but not which statement did.  With
 * remote_wal.log_commands, the heap hooks call this file before each change, and we write a
 * command record if the transaction's last one does not describe that change.  To write such a
 * record is to "announce" the command.
 *
 * The invariant: a change belongs to the last command record before it that has the same XID.  A
 * trigger's changes come between those of the statement that fired it, so that statement's command
 * is announced again after each such interruption.
 *
 * With remote_wal.log_users, two more records can go ahead of a command record.  One is a user
 * record (see user.c).  The other is a command record for the statement that the client sent, if
 * the change is made by a statement nested in it (see announce_client_statement()).
 *
 * The state here is private to the backend.  A command record names no page, so writing one needs
 * no page lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "utils/memutils.h"

#include "command/announce.h"
#include "command/insert.h"
#include "command/user.h"
#include "compat.h"
#include "wal/command_record.h"
#include "wal/logged_table.h"
#include "wal/settings.h"

#include QUERY_ID_HEADER

/* What this transaction's last command record said */
typedef struct Announced
{
	TransactionId xid; /* invalid if the next change needs a record in any case */
	CommandId command_id;
	uint32 statement; /* as in CommandRecord, or 0 if the transaction has no record yet */
	bool applied;	  /* did a logical apply worker write it outside any statement? */
	Attribution attribution;
} Announced;

static Announced last;

/*
 * The number of the last statement for which we wrote a record at depth 0, which means a record
 * for the client's own statement, and the XID under which we wrote it.  These are kept only with
 * log_users.
 */
static uint32 announced_statement;
static TransactionId announced_statement_xid;

static void
insert_record(const CommandRecord *command)
{
	uint8 payload[COMMAND_MAX_PAYLOAD];
	uint8 opcode;
	int length = command_encode(command, payload, &opcode);

	command_insert_record(opcode, payload, length);
}

/*
 * Make sure that the statement which the client sent has a command record of its own.  "command"
 * is the record that the caller is about to write.
 *
 * If its depth is 0, it is that record, and we only take note of it.  A greater depth means a
 * nested statement, as in a function or a trigger.  We then write a record at depth 0 first,
 * unless the client's statement has one that has not been rolled back.  Otherwise a statement such
 * as CALL, which changes no row itself, would never appear in the WAL.
 */
static void
announce_client_statement(const CommandRecord *command)
{
	CommandRecord client = *command;

	if (announced_statement == command->statement &&
		TransactionIdIsCurrentTransactionId(announced_statement_xid))
		return;

	if (command->depth > 0)
	{
		client.depth = 0;
		client.query_id = statement_stack_client_query_id();

		/* Without a query id, the record would say nothing about the client's statement. */
		if (client.query_id == 0)
			return;
		insert_record(&client);
	}
	announced_statement = command->statement;
	announced_statement_xid = GetCurrentTransactionId();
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
	if (transaction_wal_settings()->log_users)
	{
		user_announce();
		announce_client_statement(&command);
	}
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
	if (transaction_wal_settings()->log_users && user_may_have_changed())
		return false;

	/*
	 * A logical apply worker gives each row a command id of its own, which says nothing about the
	 * commands that ran on the publisher.  One record therefore serves for all its rows, until a
	 * trigger runs a statement.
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
 * Is this the new copy of a table, to which REPACK CONCURRENTLY applies the changes that were made
 * while it copied?  Logical decoding leaves out changes to that copy, so a consumer would get a
 * command's message with no change after it.
 */
static bool
is_repack_copy(Relation rel)
{
	return OidIsValid(rel->rd_rel->relrewrite) && statement_stack_utility() == T_RepackStmt;
}

/*
 * Announce the command that is about to change "rel", if log_commands is on and the last record
 * does not describe the change.  Call this before the heap's callback, which may log TOAST rows
 * and row locks ahead of the change itself.  Those must come after the command record too.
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
 * Announce a TRUNCATE, which changes no row and so never reaches command_before_change().  We do
 * it once, when the statement is about to empty its first logged table.  Any earlier, the records
 * of its BEFORE triggers would come in between, and the truncation would seem to belong to a
 * trigger.
 *
 * The heap hooks call this whenever a relation is about to be emptied or to get a new file.  Other
 * statements, such as CREATE TABLE, get here too, and are not announced.  A logical apply worker
 * truncates without running a statement, so its truncation is announced like one of its row
 * changes.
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
 * Return the query id that parse analysis gave a utility statement.  The result may be 0 if no
 * command record will need it, as with BEGIN and COMMIT, or when log_commands is off.
 *
 * pg_stat_statements sets a utility statement's query id to 0, even in a cached plan, so we may
 * have to compute it again.  That allocates memory.  The caller's memory context can last through
 * many calls, as that of a SQL function does, so we use a temporary one.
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
	if (!wal_settings_peek().log_commands || !IsQueryIdEnabled())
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
	last.statement = announced_statement = 0;
	user_end_transaction();
}
