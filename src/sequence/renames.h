/*-------------------------------------------------------------------------
 *
 * renames.h
 *	  Positions of sequences that are renamed, moved or dropped.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_RENAMES_H
#define REMOTE_WAL_SEQUENCE_RENAMES_H

extern void renames_note_relation(Oid relid);
extern void renames_note_schema(Oid schema);
extern void renames_pre_commit(void);
extern void renames_end_transaction(void);

#endif
