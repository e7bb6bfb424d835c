/*-------------------------------------------------------------------------
 *
 * once_per_database.h
 *	  Doing something once for each database.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_ONCE_PER_DATABASE_H
#define REMOTE_WAL_COMMON_ONCE_PER_DATABASE_H

/* What is said once in each database */
typedef enum OnceTopic
{
	ONCE_COMMANDS_REFUSED,
	ONCE_USERS_REFUSED,
	ONCE_NO_STANDBY_NAMED,
	ONCE_STANDBYS_NOT_AWAITED,
} OnceTopic;

#define ONCE_TOPICS (ONCE_STANDBYS_NOT_AWAITED + 1)

extern void once_per_database_init(void);
extern bool once_per_database(OnceTopic topic);

#endif
