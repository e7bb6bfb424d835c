/*-------------------------------------------------------------------------
 *
 * user_record.h
 *	  The user record: opcode and layout.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_USER_RECORD_H
#define REMOTE_WAL_WAL_USER_RECORD_H

#include "wal/command_record.h"

#define XLOG_USER 0xA0

/* The strings of a user record, in the order in which they are stored */
typedef enum UserField
{
	USER_LOGIN,
	USER_ROLE,
	USER_APPLICATION,
	USER_CONTEXT,
} UserField;

#define USER_FIELDS (USER_CONTEXT + 1)

/* Two numbers, and the strings with their lengths */
#define USER_MAX_PAYLOAD (2 * 5 + USER_FIELDS * PAYLOAD_STRING_SIZE)

typedef struct UserRecord
{
	uint32 subxact; /* the changing XID less the top-level XID */
	Oid database;
	char fields[USER_FIELDS][PAYLOAD_STRING_SIZE]; /* in UTF-8 */
} UserRecord;

extern int user_encode(const UserRecord *user, uint8 *payload);
extern const char *user_decode(UserRecord *user, TransactionId record_xid, const uint8 *payload,
							   Size length);
extern const char *user_decode_record(UserRecord *user, XLogReaderState *record);

#endif
