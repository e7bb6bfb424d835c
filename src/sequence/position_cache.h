/*-------------------------------------------------------------------------
 *
 * position_cache.h
 *	  What is known of the committed rows of remote_wal.sequence_positions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_POSITION_CACHE_H
#define REMOTE_WAL_SEQUENCE_POSITION_CACHE_H

#include "access/xlogdefs.h"

#include "sequence/position.h"
#include "sequence/window.h"

/*
 * What a sequence's rows are cached under.  The sequence's file is part of the key because a
 * row covers only the file that it was written for, and the table's file so that no entry
 * outlives a TRUNCATE of the table.  Keys are compared with memcmp(), so there must be no
 * padding.
 */
typedef struct PositionKey
{
	uint64 name_hash;
	Oid database;
	Oid table_file;
	Oid file;
	int32 direction; /* 1 or -1, as the sequence steps */
} PositionKey;

/* A row that has been seen committed */
typedef struct KnownRow
{
	XLogRecPtr lsn; /* past its commit record; invalid if there is no such row */
	int64 last_value;
} KnownRow;

/* All that the cache holds for a key.  It is all zeros if the key is new. */
typedef struct KnownRows
{
	KnownRow newest;
	KnownRow previous; /* the row that the newest has replaced */
	Window window;	   /* how far ahead, and when, a row was last written */
} KnownRows;

extern void position_cache_init(void);
extern PositionKey position_cache_key(const SequenceName *name, const Position *position,
									  Oid table_file);
extern KnownRows position_cache_get(const PositionKey *key);
extern KnownRows position_cache_note_read(const PositionKey *key, KnownRow newest);
extern int64 position_cache_reserve(const PositionKey *key, int64 last_value, Window window);
extern void position_cache_forget_database(Oid database);

#endif
