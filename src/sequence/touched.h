/*-------------------------------------------------------------------------
 *
 * touched.h
 *	  Which sequences the transaction has drawn from.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_TOUCHED_H
#define REMOTE_WAL_SEQUENCE_TOUCHED_H

#include "nodes/pg_list.h"

extern void touched_init(void);
extern void touched_note_writer(void);
extern List *touched_sequences(void);
extern bool touched_includes(Oid relid);

#endif
