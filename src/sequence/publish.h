/*-------------------------------------------------------------------------
 *
 * publish.h
 *	  Keeping a row for subscribers at or beyond every drawn value.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_PUBLISH_H
#define REMOTE_WAL_SEQUENCE_PUBLISH_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

#include "sequence/detect.h"
#include "sequence/position.h"

extern bool publish_is_on(void);

/* For a commit, in this order */
extern XLogRecPtr publish_check(const Position *position, const Draw *draw, bool is_protected);
extern bool publish_write(bool is_prepare);
extern void publish_end_transaction(void);

/* For opt_in.c and renames.c */
extern void publish_now(const Position *position, const int64 *at_least);

#endif
