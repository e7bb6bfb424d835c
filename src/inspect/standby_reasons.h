/*-------------------------------------------------------------------------
 *
 * standby_reasons.h
 *	  Whether the named standbys keep draws safe.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_INSPECT_STANDBY_REASONS_H
#define REMOTE_WAL_INSPECT_STANDBY_REASONS_H

#include "nodes/pg_list.h"

extern bool positions_are_published(void);
extern List *standby_reasons(bool is_published);

#endif
