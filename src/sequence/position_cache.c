/*-------------------------------------------------------------------------
 *
 * position_cache.c
 *	  What is known of the committed rows of remote_wal.sequence_positions.
 *
 * A commit must know whether a committed row of the table already covers the values that it
 * drew (publish.c).  Mostly one does, and the commit must not have to lock and read the table
 * to learn that.  So this cache, in shared memory, remembers the rows last read for each
 * sequence.
 *
 * A row gets here only when somebody has read it in the table as committed, so nothing has to
 * be done when a transaction commits, aborts or is prepared.  An entry can be evicted at any
 * time, which costs one read of the table.  Eviction also forgets the value that was last
 * reserved for a new row; see position_cache_reserve().
 *
 * The cache is set-associative: a key's hash chooses a set, and the key can be in any of that
 * set's few entries.  Each set has a spinlock, which is held only to read or update its
 * entries.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "common/int.h"
#include "miscadmin.h"
#include "storage/spin.h"

#include "common/shmem.h"
#include "sequence/position_cache.h"

#define SETS 512
#define ENTRIES_PER_SET 4

typedef struct Entry
{
	PositionKey key; /* the database is invalid if the entry is free */
	KnownRows rows;
	bool has_reserved;
	int64 reserved; /* the furthest value that anybody has set out to insert */
} Entry;

typedef struct Set
{
	slock_t mutex;
	uint8 next_victim;
	Entry entries[ENTRIES_PER_SET];
} Set;

static Set *sets;

static uint64
hash_name(const NameData *name, uint64 seed)
{
	return hash_bytes_extended((const unsigned char *) NameStr(*name), (int) strlen(NameStr(*name)),
							   seed);
}

/* Return the key under which the rows for a sequence's present name and file are cached. */
PositionKey
position_cache_key(const SequenceName *name, const Position *position, Oid table_file)
{
	return (PositionKey){
		.name_hash = hash_name(&name->sequence, hash_name(&name->schema, MyDatabaseId)),
		.database = MyDatabaseId,
		.table_file = table_file,
		.file = position->file,
		.direction = position->params.seqincrement > 0 ? 1 : -1,
	};
}

/* Lock the key's set, and return the key's entry.  If there is none, another is evicted. */
static Entry *
lock_entry(const PositionKey *key, Set **locked)
{
	Set *set = &sets[key->name_hash % SETS];
	Entry *entry;

	*locked = set;
	SpinLockAcquire(&set->mutex);
	for (entry = set->entries; entry < set->entries + ENTRIES_PER_SET; entry++)
	{
		if (memcmp(&entry->key, key, sizeof(PositionKey)) == 0)
			return entry;
	}

	entry = &set->entries[set->next_victim++ % ENTRIES_PER_SET];
	*entry = (Entry){.key = *key};
	return entry;
}

/* Return what is known of the key's rows, which is all zeros if nothing is. */
KnownRows
position_cache_get(const PositionKey *key)
{
	Set *set;
	KnownRows rows = lock_entry(key, &set)->rows;

	SpinLockRelease(&set->mutex);
	return rows;
}

static bool
is_same_row(KnownRow a, KnownRow b)
{
	return !XLogRecPtrIsInvalid(a.lsn) && !XLogRecPtrIsInvalid(b.lsn) &&
		   a.last_value == b.last_value;
}

/*
 * Note the furthest committed row that the table has just shown, and return what is known now.
 * A row that we knew keeps its earlier LSN, which the standbys may have confirmed already.
 *
 * If that row is behind the one that we knew, the caller's read is out of date or a superuser
 * has deleted rows.  We believe the table in both cases.  That is safe, because knowing too
 * little can only make a commit read the table or write a row again.
 */
KnownRows
position_cache_note_read(const PositionKey *key, KnownRow newest)
{
	Set *set;
	KnownRows *rows = &lock_entry(key, &set)->rows;
	KnownRows result;

	if (!is_same_row(newest, rows->newest))
	{
		bool advances = !XLogRecPtrIsInvalid(newest.lsn) &&
						is_at_or_beyond(newest.last_value, rows->newest.last_value, key->direction);

		if (is_same_row(newest, rows->previous))
			newest = rows->previous;
		rows->previous = advances ? rows->newest : (KnownRow){0};
		rows->newest = newest;
	}
	result = *rows;
	SpinLockRelease(&set->mutex);
	return result;
}

/*
 * Return the value for a new row: last_value, or one past the furthest value that was reserved
 * before, if that is at or beyond last_value.  Also remember the row's window.
 *
 * No two rows may be equal, because a subscriber finds the row to delete by its values.  If it
 * came upon an equal row that belongs to a prepared transaction, it would wait for that
 * transaction for ever, since it has yet to apply the COMMIT PREPARED itself.
 */
int64
position_cache_reserve(const PositionKey *key, int64 last_value, Window window)
{
	Set *set;
	Entry *entry = lock_entry(key, &set);

	if (entry->has_reserved && is_at_or_beyond(entry->reserved, last_value, key->direction) &&
		pg_add_s64_overflow(entry->reserved, key->direction, &last_value))
		last_value = entry->reserved;
	entry->reserved = last_value;
	entry->has_reserved = true;
	entry->rows.window = window;
	SpinLockRelease(&set->mutex);
	return last_value;
}

/*
 * Forget a database that is being dropped.  A new one can get the same OID and the same
 * relfilenodes, and would then match the old entries.
 */
void
position_cache_forget_database(Oid database)
{
	for (Set *set = sets; set < sets + SETS; set++)
	{
		SpinLockAcquire(&set->mutex);
		for (int i = 0; i < ENTRIES_PER_SET; i++)
		{
			if (set->entries[i].key.database == database)
				set->entries[i].key.database = InvalidOid;
		}
		SpinLockRelease(&set->mutex);
	}
}

static Size
cache_size(void)
{
	return SETS * sizeof(Set);
}

static void
cache_attach(void *memory, bool found)
{
	sets = memory;
	for (int i = 0; i < SETS && !found; i++)
		SpinLockInit(&sets[i].mutex);
}

void
position_cache_init(void)
{
	static ShmemArea area = {"remote_wal positions", cache_size, cache_attach};

	shmem_register(&area);
}
