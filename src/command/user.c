/*-------------------------------------------------------------------------
 *
 * user.c
 *	  Logging who makes the changes.
 *
 * The invariant: a change belongs to the last user record before it in its transaction that was
 * not rolled back.  So a record goes ahead of the transaction's first command record, and again
 * when it would differ, or when the last one's subtransaction has aborted.
 *
 * The login is the authenticated user, which SET SESSION AUTHORIZATION does not change.  The role
 * is the one outside any SECURITY DEFINER function or foreign key action, since those run as an
 * owner who did not ask for the change.
 *
 * Most connections keep one user, so the record's strings are kept from one transaction to the
 * next.  All state is private to the backend.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "command/insert.h"
#include "command/user.h"
#include "common/utf8.h"
#include "wal/user_record.h"

static char *context;

/* The strings as they were last looked up, and the role that they were made for */
static UserRecord user;
static Oid role;
static bool names_are_stale = true;
static bool context_is_stale = true;

/* The XID of this transaction's last record, which is invalid if it had other strings or none */
static TransactionId announced_xid;

static void
role_changed(Datum arg, int cacheid, uint32 hashvalue)
{
	names_are_stale = true;
}

static void
assign_context(const char *newval, void *extra)
{
	context_is_stale = true;
}

/*
 * Could the strings differ from the last that were looked up?  This is cheap enough for each row.
 *
 * The server keeps application_name in ASCII, so our copy needs no conversion to be compared.
 * From 16 on it does so with escapes, which can make the name longer than NAMEDATALEN.
 */
bool
user_may_have_changed(void)
{
	return names_are_stale || context_is_stale || role != GetOuterUserId() ||
		   strncmp(user.fields[USER_APPLICATION], application_name, PAYLOAD_STRING_MAX) != 0;
}

/* Store one of the strings.  If it differs from the last, a new record is due. */
static void
set_field(UserField field, const char *string)
{
	char converted[PAYLOAD_STRING_SIZE];

	utf8_from_server(converted, sizeof(converted), string);
	if (strcmp(converted, user.fields[field]) != 0)
	{
		memcpy(user.fields[field], converted, strlen(converted) + 1);
		announced_xid = InvalidTransactionId;
	}
}

/* A role can be dropped while it is connected.  Its OID then stands in for its name. */
static void
set_role_field(UserField field, Oid roleid)
{
	char *name = GetUserNameFromId(roleid, true);

	if (name == NULL)
		name = psprintf("%u", roleid);
	set_field(field, name);
	pfree(name);
}

/*
 * Bring the strings up to date.  Each is marked as current only once it is, because a lookup can
 * fail, and the transaction can go on after a rollback to a savepoint.
 */
static void
look_up_user(void)
{
	if (names_are_stale || role != GetOuterUserId())
	{
		role = InvalidOid;
		names_are_stale = false;
		set_role_field(USER_LOGIN, GetAuthenticatedUserId());
		set_role_field(USER_ROLE, GetOuterUserId());
		role = GetOuterUserId();
	}
	set_field(USER_APPLICATION, application_name);
	set_field(USER_CONTEXT, context);
	context_is_stale = false;
}

/*
 * Write a user record, unless the last one still holds.  The caller has assigned an XID, and
 * writes a command record next.  This may read the catalogs.
 */
void
user_announce(void)
{
	uint8 payload[USER_MAX_PAYLOAD];

	if (user_may_have_changed())
		look_up_user();

	/* The XID of a subtransaction is current until that, or one around it, aborts. */
	if (TransactionIdIsValid(announced_xid) && TransactionIdIsCurrentTransactionId(announced_xid))
		return;

	user.database = MyDatabaseId;
	user.subxact = GetCurrentTransactionId() - GetTopTransactionId();
	command_insert_record(XLOG_USER, payload, user_encode(&user, payload));
	announced_xid = GetCurrentTransactionId();
}

void
user_end_transaction(void)
{
	announced_xid = InvalidTransactionId;
}

void
user_init(void)
{
	DefineCustomStringVariable("remote_wal.context",
							   "Sets a string that is logged with the user who makes a change.",
							   "It can be the id of a request or of an end user.", &context, "",
							   PGC_USERSET, 0, NULL, assign_context, NULL);
	CacheRegisterSyscacheCallback(AUTHOID, role_changed, (Datum) 0);
}
