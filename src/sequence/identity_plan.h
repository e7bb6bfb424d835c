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

extern void identity_plan_init(bool nextval_is_wrapped);
extern bool identity_plan_lacked_extension(void);
extern bool identity_plan_lists_sequences(const PlannedStmt *plan);

#endif
