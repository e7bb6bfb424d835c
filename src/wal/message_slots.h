/*-------------------------------------------------------------------------
 *
 * message_slots.h
 *	  Which replication slots get our messages.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_MESSAGE_SLOTS_H
#define REMOTE_WAL_WAL_MESSAGE_SLOTS_H

#include "replication/slot.h"

extern void message_slots_init(void);
extern bool slot_gets_messages(const ReplicationSlot *slot);

#endif
