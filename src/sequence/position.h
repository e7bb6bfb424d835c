/*-------------------------------------------------------------------------
 *
 * position.h
 *	  Where a sequence stands, as a subscriber needs to know it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_POSITION_H
#define REMOTE_WAL_SEQUENCE_POSITION_H

#include "catalog/pg_sequence.h"

/* A sequence's name, which is all that a subscriber knows it by */
typedef struct SequenceName
{
	NameData schema;
	NameData sequence;
} SequenceName;

/* What a sequence's page and catalog rows said at one moment */
typedef struct Position
{
	bool is_published; /* false if the sequence is not logged or cycles; the rest is then unset */
	Oid schema;
	NameData name;
	Oid file; /* the relfilenode */
	FormData_pg_sequence params;
	int64 last_value;
	bool is_called;
} Position;

/* Is "a" at or beyond "b", in the direction in which a sequence with this step moves? */
static inline bool
is_at_or_beyond(int64 a, int64 b, int64 step)
{
	return step > 0 ? a >= b : a <= b;
}

#endif
