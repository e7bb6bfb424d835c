/*-------------------------------------------------------------------------
 *
 * transaction.h
 *	  The transaction callback.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_TRANSACTION_H
#define REMOTE_WAL_TRANSACTION_H

#include "nodes/execnodes.h"

extern void transaction_init(void);
extern void transaction_go_first(void);
extern void transaction_go_before_foreign_tables(const EState *estate);
extern void transaction_after_nested_utility(NodeTag statement);

#endif
