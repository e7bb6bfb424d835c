/*-------------------------------------------------------------------------
 *
 * user.h
 *	  Logging who makes the changes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMAND_USER_H
#define REMOTE_WAL_COMMAND_USER_H

extern void user_init(void);
extern bool user_may_have_changed(void);
extern void user_announce(void);
extern void user_end_transaction(void);

#endif
