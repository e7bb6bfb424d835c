/*-------------------------------------------------------------------------
 *
 * role_reasons.h
 *	  Which roles' settings keep draws from being safe.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_INSPECT_ROLE_REASONS_H
#define REMOTE_WAL_INSPECT_ROLE_REASONS_H

#include "nodes/pg_list.h"

/* Sentences for the view remote_wal.safety, as C strings */
typedef struct RoleReasons
{
	List *unprotected; /* sequence_sync is off for somebody */
	List *local;	   /* somebody's draws do not wait for standbys */
} RoleReasons;

extern RoleReasons role_reasons(void);

#endif
