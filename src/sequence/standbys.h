/*-------------------------------------------------------------------------
 *
 * standbys.h
 *	  Which standbys are synchronous, and how much WAL they have.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_STANDBYS_H
#define REMOTE_WAL_SEQUENCE_STANDBYS_H

#include "access/xlogdefs.h"

extern void standbys_init(void);
extern void standbys_share_rule(void);
extern bool standbys_are_named(void);
extern bool standbys_have_confirmed(XLogRecPtr lsn, int queue);
extern bool standbys_have_replica(XLogRecPtr lsn, bool *unknown);

#endif
