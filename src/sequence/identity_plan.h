/*-------------------------------------------------------------------------
 *
 * identity_plan.h
 *	  Plans for the draws that the wrapper does not see.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_IDENTITY_PLAN_H
#define REMOTE_WAL_SEQUENCE_IDENTITY_PLAN_H

#include "nodes/plannodes.h"

extern void redirect_init(bool nextval_is_wrapped);
extern bool redirect_has_missed(void);
extern bool redirect_lists_sequences(const PlannedStmt *plan);

#endif
