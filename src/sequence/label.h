/*-------------------------------------------------------------------------
 *
 * label.h
 *	  SECURITY LABEL FOR remote_wal: a policy for one sequence.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_LABEL_H
#define REMOTE_WAL_SEQUENCE_LABEL_H

#include "nodes/parsenodes.h"

#include "sequence/settings.h"

#define NO_LOG_AHEAD_LIMIT (-1)

/* The parsed form of a label */
typedef struct Label
{
	SequenceSync sync;		/* SYNC_OFF if it is left out */
	SyncCommitLevel commit; /* NO_FLOOR if it is left out */
	int log_ahead;			/* NO_LOG_AHEAD_LIMIT if it is left out */
} Label;

#define NO_LABEL ((Label){SYNC_OFF, NO_FLOOR, NO_LOG_AHEAD_LIMIT})

extern void label_init(void);
extern void label_before_statement(const SecLabelStmt *statement);
extern void label_before_drop(Oid relid);
extern void label_end_transaction(void);
extern void labels_try_look_up(void);
extern bool labels_may_exist(void);
extern bool labels_may_have_changed(void);
extern Label label_of(Oid relid);
extern Label label_in_force(Oid relid);

#endif
