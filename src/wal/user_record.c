/*-------------------------------------------------------------------------
 *
 * user_record.c
 *	  Encoding and decoding of user records.
 *
 * docs/wal-format.md is the specification.  Like command_record.c, this file uses no server
 * state, takes no lock and raises no error.  The decoder trusts nothing in its input.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "wal/user_record.h"

/*
 * Encode a user record, and return the payload's length.  The payload needs room for
 * USER_MAX_PAYLOAD bytes.  If the role is the same as the login, we store an empty string for it.
 * That is unambiguous, because no role has an empty name.
 */
int
user_encode(const UserRecord *user, uint8 *payload)
{
	bool role_is_login = strcmp(user->fields[USER_ROLE], user->fields[USER_LOGIN]) == 0;
	uint8 *out = payload;

	out = put_number(out, user->database);
	out = put_number(out, user->subxact);
	for (int i = 0; i < USER_FIELDS; i++)
		out = put_string(out, i == USER_ROLE && role_is_login ? "" : user->fields[i]);
	return (int) (out - payload);
}

/*
 * Decode a payload into *user.  Return NULL, or the reason why the payload is malformed.
 * record_xid is the XID in the record's header.
 */
const char *
user_decode(UserRecord *user, TransactionId record_xid, const uint8 *payload, Size length)
{
	Payload in = {payload, payload + length};

	user->database = get_number(&in);
	user->subxact = get_number(&in);
	for (int i = 0; i < USER_FIELDS; i++)
		get_string(&in, user->fields[i]);
	if (user->fields[USER_ROLE][0] == '\0')
		memcpy(user->fields[USER_ROLE], user->fields[USER_LOGIN],
			   strlen(user->fields[USER_LOGIN]) + 1);

	if (!TransactionIdIsNormal(record_xid) || !TransactionIdIsNormal(record_xid - user->subxact))
		payload_reject(&in, "its transaction id is not valid");
	return payload_finish(&in);
}

/* Like user_decode(), for the record that a WAL reader is on. */
const char *
user_decode_record(UserRecord *user, XLogReaderState *record)
{
	const char *error = check_main_data_alone(record);

	if (error)
		return error;
	return user_decode(user, XLogRecGetXid(record), (const uint8 *) XLogRecGetData(record),
					   XLogRecGetDataLen(record));
}
