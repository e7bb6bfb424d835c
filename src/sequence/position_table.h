/*-------------------------------------------------------------------------
 *
 * position_table.h
 *	  The table remote_wal.sequence_positions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_POSITION_TABLE_H
#define REMOTE_WAL_SEQUENCE_POSITION_TABLE_H

#include "storage/itemptr.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "sequence/position.h"

#define POSITION_SCHEMA "remote_wal"
#define POSITION_TABLE "sequence_positions"

/* The table while it is open */
typedef struct PositionTable
{
	Relation rel;
	List *indexes;	  /* Relations, all locked */
	Snapshot horizon; /* keeps the rows that we have read from being removed */
	LOCKMODE mode;
	bool written;
} PositionTable;

typedef enum RowStatus
{
	ROW_COMMITTED,
	ROW_OWN,		 /* inserted by this transaction */
	ROW_IN_PROGRESS, /* inserted by a transaction that is running or prepared */
} RowStatus;

typedef struct PositionRow
{
	ItemPointerData tid;
	RowStatus status;
	int64 last_value;
	Oid file;
} PositionRow;

extern void position_table_init(void);
extern Oid position_table_oid(void);
extern bool position_table_try_look_up(void);
extern bool position_table_may_exist(void);
extern Oid position_table_file(void);
extern bool position_table_open(PositionTable *table, LOCKMODE mode, bool required);
extern void position_table_close(PositionTable *table);
extern List *position_table_rows(const PositionTable *table, const SequenceName *name);
extern void position_table_insert(PositionTable *table, const SequenceName *name, int64 last_value,
								  Oid file);
extern bool position_table_delete(PositionTable *table, PositionRow *row);

#endif
