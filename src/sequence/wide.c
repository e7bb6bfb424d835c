/*-------------------------------------------------------------------------
 *
 * wide.c
 *	  Ending the windows that are wider than the server's own.
 *
 * A wide window is a gap after a failover, for as long as it is the last thing
 * logged.  And it is a danger if its page is copied, because the copy has the
 * log_cnt and not the record.  So each is on a shared list, by file, until it is
 * ended by a record of the exact position.
 *
 * A record for a dropped file would make that file again on a standby.  The worker
 * cannot lock a relation, so a transaction that drops a file takes it off the list
 * before it commits.  ending_lock is held from taking a file off the list until its
 * record is written, so none can follow that commit.  The database's lock does the
 * same for DROP DATABASE and for a move to another tablespace.
 *
 * The order of locks is ending_lock, a buffer's content lock, list_lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "catalog/storage.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/smgr.h"
#include "utils/timestamp.h"

#include "common/shmem.h"
#include "common/wakeup.h"
#include "sequence/tuple.h"
#include "sequence/wide.h"

#define MAX_WIDE_WINDOWS 1024

/* A busy sequence renews its window well within this. */
#define LIFETIME_MS 3000
/* How soon to try again in a database that is locked */
#define RETRY_MS 1000

typedef struct WideWindow
{
	RelFileLocator locator;
	TimestampTz logged_at;
} WideWindow;

typedef struct WideList
{
	LWLock ending_lock;
	LWLock list_lock; /* protects the rest */
	bool open;		  /* is there a worker to end new ones? */
	int count;
	WideWindow windows[MAX_WIDE_WINDOWS];
} WideList;

static WideList *list;

static WideWindow *
find_window(const RelFileLocator *locator)
{
	Assert(LWLockHeldByMe(&list->list_lock));

	for (int i = 0; i < list->count; i++)
	{
		if (RelFileLocatorEquals(list->windows[i].locator, *locator))
			return &list->windows[i];
	}
	return NULL;
}

/*
 * Ask to log a wide window, with the page locked exclusively.  False if nobody
 * would end it.
 */
bool
wide_enlist(const RelFileLocator *locator, TimestampTz now)
{
	WideWindow *window = NULL;
	bool is_first = false;

	LWLockAcquire(&list->list_lock, LW_EXCLUSIVE);
	if (list->open)
	{
		is_first = list->count == 0;
		window = find_window(locator);
		if (window == NULL && list->count < MAX_WIDE_WINDOWS)
			window = &list->windows[list->count++];
		if (window)
			*window = (WideWindow){*locator, now};
	}
	LWLockRelease(&list->list_lock);

	if (is_first)
		wakeup_worker();
	return window != NULL;
}

static int
copy_list(WideWindow *windows)
{
	int count;

	LWLockAcquire(&list->list_lock, LW_SHARED);
	count = list->count;
	memcpy(windows, list->windows, count * sizeof(WideWindow));
	LWLockRelease(&list->list_lock);
	return count;
}

static bool
unlist(const RelFileLocator *locator, TimestampTz logged_by)
{
	WideWindow *window;
	bool found;

	LWLockAcquire(&list->list_lock, LW_EXCLUSIVE);
	window = find_window(locator);
	found = window && window->logged_at <= logged_by;
	if (found)
		*window = list->windows[--list->count];
	LWLockRelease(&list->list_lock);
	return found;
}

/* The file may be gone with its database, or be another's in a new one of that OID. */
static void
log_exact_position(const RelFileLocator *locator)
{
	SMgrRelation file = smgropen(*locator, INVALID_PROC_NUMBER);
	const FormData_pg_sequence_data *data;
	Buffer buffer;

	if (!smgrexists(file, MAIN_FORKNUM) || smgrnblocks(file, MAIN_FORKNUM) != 1 ||
		smgrexists(file, INIT_FORKNUM))
		return;

	buffer = ReadBufferWithoutRelcache(*locator, MAIN_FORKNUM, 0, RBM_NORMAL, NULL, true);
	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	data = sequence_tuple(buffer);
	if (data && data->log_cnt > BASE_WINDOW)
		sequence_tuple_log(buffer, locator, data->last_value, 0);
	UnlockReleaseBuffer(buffer);
}

/* Off the list first, so that a page that cannot be read fails only once. */
static void
end_window(const RelFileLocator *locator, TimestampTz logged_by)
{
	Assert(!LWLockHeldByMe(&list->list_lock));
	LWLockAcquire(&list->ending_lock, LW_EXCLUSIVE);
	if (unlist(locator, logged_by))
		log_exact_position(locator);
	LWLockRelease(&list->ending_lock);
}

/* Before a commit.  Our locks keep anybody from listing these files again. */
void
wide_end_dropped_files(void)
{
	RelFileLocator *dropped;
	int count = smgrGetPendingDeletes(true, &dropped);

	for (int i = 0; i < count; i++)
		end_window(&dropped[i], DT_NOEND);
	if (dropped)
		pfree(dropped);
}

static LOCKTAG
database_lock(const WideWindow *window)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, LocatorDatabase(window->locator), 0);
	return tag;
}

/* False if the database is being dropped or moved */
static bool
try_end_window(const WideWindow *window, TimestampTz logged_by)
{
	LOCKTAG tag = database_lock(window);

	if (LockAcquire(&tag, AccessShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	end_window(&window->locator, logged_by);
	LockRelease(&tag, AccessShareLock, false);
	return true;
}

void
wide_end_in_database(Oid database)
{
	WideWindow windows[MAX_WIDE_WINDOWS];
	int count = copy_list(windows);

	for (int i = 0; i < count; i++)
	{
		if (LocatorDatabase(windows[i].locator) == database)
			try_end_window(&windows[i], DT_NOEND);
	}
}

/* CREATE DATABASE is about to copy the database that it has share-locked. */
void
wide_end_in_template(void)
{
	WideWindow windows[MAX_WIDE_WINDOWS];
	int count = copy_list(windows);

	for (int i = 0; i < count; i++)
	{
		LOCKTAG tag = database_lock(&windows[i]);

		if (HoldsLock(&tag, ShareLock))
			end_window(&windows[i].locator, DT_NOEND);
	}

	/* The worker may have taken one off the list a moment ago. */
	LWLockAcquire(&list->ending_lock, LW_SHARED);
	LWLockRelease(&list->ending_lock);
}

/* End the windows that are so old, and return how soon the next one will be. */
static long
end_old_windows(long age_ms)
{
	WideWindow windows[MAX_WIDE_WINDOWS];
	int count = copy_list(windows);
	TimestampTz logged_by = age_ms > 0 ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), -age_ms) : DT_NOEND;
	long nap_ms = NAP_UNTIL_WOKEN;
	XLogRecPtr last_record = InvalidXLogRecPtr;

	for (int i = 0; i < count; i++)
	{
		if (windows[i].logged_at > logged_by)
		{
			long left_ms = TimestampDifferenceMilliseconds(logged_by, windows[i].logged_at);

			nap_ms = Min(nap_ms, Min(left_ms, age_ms));
			continue;
		}

		/* Also if it was renewed since we copied the list, or listed anew. */
		nap_ms = Min(nap_ms, RETRY_MS);

		StartTransactionCommand();
		try_end_window(&windows[i], logged_by);
		last_record = Max(last_record, XactLastRecEnd);
		smgrreleaseall();
		CommitTransactionCommand();
	}

	/* Standbys are sent only what is flushed. */
	XLogFlush(last_record);
	return nap_ms;
}

static void
set_open(bool open)
{
	LWLockAcquire(&list->list_lock, LW_EXCLUSIVE);
	list->open = open;
	LWLockRelease(&list->list_lock);
}

static void
close_list(int code, Datum arg)
{
	LWLockReleaseAll();
	set_open(false);
}

void
wide_worker_starts(void)
{
	before_shmem_exit(close_list, (Datum) 0);
	set_open(true);
}

/* Returns how many milliseconds the worker may sleep. */
long
wide_work(void)
{
	return end_old_windows(LIFETIME_MS);
}

/* Backends may still be drawing. */
void
wide_worker_stops(void)
{
	set_open(false);
	end_old_windows(0);
}

static Size
wide_size(void)
{
	return sizeof(WideList);
}

static void
wide_attach(void *memory, bool found)
{
	list = memory;
	if (!found)
	{
		LWLockInitialize(&list->ending_lock, LWLockNewTrancheId());
		LWLockInitialize(&list->list_lock, list->ending_lock.tranche);
	}
	LWLockRegisterTranche(list->ending_lock.tranche, "RemoteWalWideWindows");
}

void
wide_init(void)
{
	static ShmemArea area = {"remote_wal wide windows", wide_size, wide_attach};

	shmem_register(&area);
}
