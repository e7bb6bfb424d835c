/*-------------------------------------------------------------------------
 *
 * change_rows.h
 *	  Turning finished changes into the rows of remote_wal.changes().
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_INSPECT_CHANGE_ROWS_H
#define REMOTE_WAL_INSPECT_CHANGE_ROWS_H

#include "fmgr.h"

#include "inspect/change.h"

typedef struct ChangeRows ChangeRows;

extern ChangeRows *change_rows_begin(FunctionCallInfo fcinfo);
extern void change_rows_add(ChangeRows *rows, const Change *change);
extern void change_rows_add_part(ChangeRows *rows, const Change *change);
extern void change_rows_add_ending(ChangeRows *rows, TransactionId xid, const Ending *ending);
extern void change_rows_finish(ChangeRows *rows);

#endif
