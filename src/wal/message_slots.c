/*-------------------------------------------------------------------------
 *
 * message_slots.c
 *	  Which replication slots get our messages.
 *
 * Logical decoding turns our command and user records into messages.  Some consumers fail on any
 * message, so remote_wal.message_slots lists the slots that get ours.
 *
 * A consumer takes a change to belong to the last message before it.  If a reload stopped the
 * messages in the middle of a transaction, the later changes would seem to belong to an earlier
 * command.  So a WAL sender goes by the setting as it was when its START_REPLICATION began,
 * whatever it reloads meanwhile.  The SQL functions that decode do not reload while they run, so
 * they have no such problem.
 *
 * All state is private to the process.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "wal/message_slots.h"

#define SLOT_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

static char *message_slots;

/*
 * What decide() last decided, for which slot, and the start time of the client's command, such as
 * START_REPLICATION, for which that decision holds
 */
static bool gets_messages;
static NameData decided_for;
static TimestampTz decided_in;

/* Does the setting list this slot now? */
static bool
is_listed(const char *slot_name)
{
	char *copy = pstrdup(message_slots);
	List *names;
	ListCell *cell;
	bool found = false;

	(void) SplitIdentifierString(copy, ',', &names);
	foreach(cell, names)
		found |= strcmp(lfirst(cell), "*") == 0 || strcmp(lfirst(cell), slot_name) == 0;
	list_free(names);
	pfree(copy);
	return found;
}

/*
 * Decide whether this slot gets messages, unless we have done so during the client's present
 * command.
 */
static void
decide(const ReplicationSlot *slot)
{
	if (decided_in == GetCurrentStatementStartTimestamp() &&
		strcmp(NameStr(decided_for), NameStr(slot->data.name)) == 0)
		return;

	gets_messages = is_listed(NameStr(slot->data.name));
	decided_for = slot->data.name;
	decided_in = GetCurrentStatementStartTimestamp();
}

/* Does the slot that this process is decoding get our messages? */
bool
slot_gets_messages(const ReplicationSlot *slot)
{
	decide(slot);
	return gets_messages;
}

static bool
check_message_slots(char **newval, void **extra, GucSource source)
{
	char *copy = pstrdup(*newval);
	List *names;
	ListCell *cell;
	bool is_valid = SplitIdentifierString(copy, ',', &names);

	if (!is_valid)
		GUC_check_errdetail("List syntax is invalid.");
	foreach(cell, names)
	{
		const char *name = lfirst(cell);

		if (is_valid && strcmp(name, "*") != 0 && name[strspn(name, SLOT_NAME_CHARACTERS)] != '\0')
		{
			GUC_check_errdetail("\"%s\" is neither \"*\" nor a valid name for a replication slot.",
								name);
			is_valid = false;
		}
	}
	list_free(names);
	pfree(copy);
	return is_valid;
}

/*
 * The assign hook, which runs while the variable still has its old value.  A process that is
 * decoding must keep to that value, so it decides now if it has met none of our records yet.  Any
 * other process forgets its last decision.
 */
static void
assign_message_slots(const char *newval, void *extra)
{
	if (MyReplicationSlot != NULL && message_slots != NULL)
		decide(MyReplicationSlot);
	else
		NameStr(decided_for)[0] = '\0';
}

void
message_slots_init(void)
{
	DefineCustomStringVariable("remote_wal.message_slots",
							   "Lists the replication slots that get messages about commands and users.",
							   "\"*\" means all. A consumer sees a change when it reconnects.",
							   &message_slots, "*", PGC_SIGHUP, GUC_LIST_INPUT, check_message_slots,
							   assign_message_slots, NULL);
}
