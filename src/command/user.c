/*-------------------------------------------------------------------------
 *
 * user.c
 *	  Logging who makes the changes.
 *
 * With remote_wal.log_users, a user record says who makes a transaction's next changes.  It has
 * four strings: the login, the role, application_name and remote_wal.context.
 *
 * The invariant: a change belongs to the last user record before it in its transaction that was
 * not rolled back.  So we write one ahead of the transaction's first command record.  We write
 * another when one of the strings has changed, or when the subtransaction that wrote the last one
 * has aborted.
 *
 * The login is the authenticated user, which SET SESSION AUTHORIZATION does not change.  The role
 * is the one outside any SECURITY DEFINER function or foreign key action, since those run as an
 * owner who did not ask for the change.
 *
 * Most connections keep one user, so we save catalog lookups by keeping the strings from one
 * transaction to the next.  All state is private to the backend.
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

/* The value of remote_wal.context */
static char *context;

/* The strings as they were last looked up, and the role that they were made for */
static UserRecord user;
static Oid role;
static bool names_are_stale = true;
static bool context_is_stale = true;

/*
 * The XID under which this transaction wrote its last user record.  It is invalid if there has
 * been none, or if a string has changed since.
 */
static TransactionId announced_xid;

/* The invalidation callback for pg_authid.  A role may have been renamed. */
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
 * The server keeps application_name in ASCII, so we can compare it with our UTF-8 copy directly.
 * From PostgreSQL 16 on it escapes other bytes, which can make the name longer than NAMEDATALEN.
 * So we compare as many bytes as a record can hold.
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

/* Store a role's name.  If the role has been dropped while it is connected, store its OID. */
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
 * Bring the strings up to date.  A lookup can fail, and the transaction can then go on after a
 * rollback to a savepoint.  So "role" stays invalid until both names are stored, which makes the
 * next call try again.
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

	/*
	 * The last record holds unless it was rolled back.  A subtransaction's XID counts as current
	 * until that subtransaction, or one that encloses it, aborts.
	 */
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
