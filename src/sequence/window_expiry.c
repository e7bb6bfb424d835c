/*-------------------------------------------------------------------------
 *
 * window_expiry.c
 *	  Ending the windows that are wider than the server's own.
 *
 * A busy sequence gets a "wide" window: its WAL record is more than the server's 32 values
 * ahead.  This file ends such a window, by logging the sequence's exact position, once it is
 * no longer needed.  For as long as a wide window is a sequence's last record, a failover
 * skips all of its values.  And values can repeat if the page is copied, because the copy has
 * the log_cnt and not the record.
 *
 * The invariant is that each wide window on a committed file is on a list in shared memory
 * until it is ended.  Our background worker (worker.c) ends those that have not been renewed
 * for LIFETIME_MS.
 *
 * Replaying a record for a dropped file would make that file again on a standby.  So a
 * transaction that drops a file takes it off the list before it commits.  Whoever ends a
 * window in a database that is in use holds a heavyweight lock on that one file (see
 * file_lock()), reads the file only if it is still listed, and takes it off the list only
 * after writing the record.  A transaction that finds its dropped file unlisted therefore
 * knows that no record can follow its commit, and need not wait.  A process that may not be
 * connected to the file's database, such as the worker, also locks that database, to keep out
 * DROP DATABASE and a move to another tablespace.
 *
 * A backend can keep a sequence's page locked while it waits for another transaction, as ALTER
 * TABLE ... SET UNLOGGED does.  If that transaction's commit waited for us while we waited for
 * the page, the server would not detect the deadlock.  So this file never waits for the page
 * of a database that is in use, and the worker waits for no file or database either: it lets
 * go of everything and comes back later.  The most that a commit can wait for is another
 * process reading and logging a page that the commit drops.
 *
 * list_lock protects the list.  No other lock is taken while it is held.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "catalog/pg_sequence.h"
#include "catalog/storage.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/smgr.h"
#include "utils/timestamp.h"

#include "common/shmem.h"
#include "common/worker_latch.h"
#include "sequence/tuple.h"
#include "sequence/window_expiry.h"

#define TRANCHE_NAME "RemoteWalWideWindows"

#define MAX_WIDE_WINDOWS 1024

/* The worker ends a window of this age.  A busy sequence renews its window much sooner. */
#define LIFETIME_MS 3000
/* How soon to try again when a database, file or page is locked */
#define RETRY_MS 1000
/* How many times a stopping worker tries to end all windows, and the pause between the tries */
#define LAST_TRIES 100
#define LAST_RETRY_MS 10

/* A file whose last record may hold a wide window */
typedef struct WideWindow
{
	RelFileLocator locator;
	TimestampTz logged_at;
} WideWindow;

typedef struct ExpiryList
{
	LWLock list_lock; /* protects the rest */
	bool open;		  /* is the worker running, to end newly listed windows? */
	int count;
	WideWindow windows[MAX_WIDE_WINDOWS];
} ExpiryList;

static ExpiryList *list;

/* Return the file's entry in the list, or NULL.  The caller holds list_lock. */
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
 * List a file that is about to get a wide window, or renew its entry.  Return false if the
 * list is full or there is no worker; nobody would end the window then, so the caller must
 * not log it.  The caller has locked the page exclusively.
 */
bool
expiry_enlist(const RelFileLocator *locator, TimestampTz now)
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

	/* While the list is empty the worker may sleep without a timeout, so it must be woken. */
	if (is_first)
		worker_latch_set();
	return window != NULL;
}

/*
 * Copy the list into an array of MAX_WIDE_WINDOWS entries and return their number, so that
 * the caller can work through them without list_lock.
 */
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

/* Does the file have a listed window that was logged no later than logged_by? */
static bool
is_listed(const RelFileLocator *locator, TimestampTz logged_by)
{
	const WideWindow *window;
	bool found;

	LWLockAcquire(&list->list_lock, LW_SHARED);
	window = find_window(locator);
	found = window && window->logged_at <= logged_by;
	LWLockRelease(&list->list_lock);
	return found;
}

/* Take a file off the list, if it is on it. */
static void
unlist(const RelFileLocator *locator)
{
	WideWindow *window;

	LWLockAcquire(&list->list_lock, LW_EXCLUSIVE);
	window = find_window(locator);
	if (window)
		*window = list->windows[--list->count];
	LWLockRelease(&list->list_lock);
}

/*
 * Pin the file's page, or return InvalidBuffer if the file cannot be a logged sequence.  That
 * can happen even to a listed file: it may have been dropped with its database, and a new
 * database of the same OID may use its name for another relation.  If the page cannot be read,
 * the file leaves the list, so that the error is raised only once.
 */
static Buffer
pin_page(const RelFileLocator *locator)
{
	volatile Buffer buffer = InvalidBuffer;

	PG_TRY();
	{
		buffer = sequence_file_pin(locator);
	}
	PG_CATCH();
	{
		unlist(locator);
		PG_RE_THROW();
	}
	PG_END_TRY();
	return buffer;
}

/*
 * End the page's window if it is a wide one, and take the file off the list.  The caller has
 * locked the page exclusively, so no draw can list the file again between those two steps.
 */
static void
end_locked_page(Buffer buffer, const RelFileLocator *locator)
{
	const FormData_pg_sequence_data *data = sequence_tuple(buffer);

	if (data && data->log_cnt > BASE_WINDOW)
		sequence_tuple_log(buffer, locator, data->last_value, 0);
	unlist(locator);
}

/*
 * End the file's window if it is listed and was logged no later than logged_by.  Return false
 * if another process has the page locked.  The caller holds the lock that file_lock() names.
 */
static bool
try_end_page(const RelFileLocator *locator, TimestampTz logged_by)
{
	Buffer buffer;
	bool locked;

	if (!is_listed(locator, logged_by))
		return true;

	buffer = pin_page(locator);
	if (!BufferIsValid(buffer))
	{
		unlist(locator);
		return true;
	}

	locked = ConditionalLockBuffer(buffer);
	if (locked)
	{
		/* A draw may have renewed the window while we read the page. */
		if (is_listed(locator, logged_by))
			end_locked_page(buffer, locator);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	}
	ReleaseBuffer(buffer);
	return locked;
}

/*
 * Return the tag of a file's heavyweight lock.  It cannot collide with the server's locks,
 * since the server locks no object of the class pg_sequence.
 */
static LOCKTAG
file_lock(const RelFileLocator *locator)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, LocatorDatabase(*locator), SequenceRelationId, LocatorNumber(*locator),
					   0);
	return tag;
}

/*
 * Take the files that this transaction drops off the list, before it commits.  Our locks on
 * their sequences keep anybody from listing them again.
 *
 * Their windows are ended too, because the files live on if the transaction is rolled back
 * after all.  Ending them only spares a gap, which is not worth a wait, so a page that is
 * locked is left as it is.
 */
void
expiry_end_dropped_files(void)
{
	RelFileLocator *dropped;
	int count = smgrGetPendingDeletes(true, &dropped);

	for (int i = 0; i < count; i++)
	{
		LOCKTAG tag = file_lock(&dropped[i]);

		if (!is_listed(&dropped[i], DT_NOEND))
			continue;

		(void) LockAcquire(&tag, ExclusiveLock, false, false);
		if (!try_end_page(&dropped[i], DT_NOEND))
			unlist(&dropped[i]);
		LockRelease(&tag, ExclusiveLock, false);
	}
	if (dropped)
		pfree(dropped);
}

/* End a listed window, unless that would mean waiting for its database, file or page. */
static void
try_end_window(const RelFileLocator *locator, TimestampTz logged_by)
{
	LOCKTAG database;
	LOCKTAG file = file_lock(locator);

	SET_LOCKTAG_OBJECT(database, InvalidOid, DatabaseRelationId, LocatorDatabase(*locator), 0);
	if (LockAcquire(&database, AccessShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return;

	if (LockAcquire(&file, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL)
	{
		(void) try_end_page(locator, logged_by);
		LockRelease(&file, ExclusiveLock, false);
	}
	LockRelease(&database, AccessShareLock, false);
}

/* End those of a database's listed windows that can be ended without a wait. */
void
expiry_try_end_in_database(Oid database)
{
	WideWindow windows[MAX_WIDE_WINDOWS];
	int count = copy_list(windows);

	for (int i = 0; i < count; i++)
	{
		if (LocatorDatabase(windows[i].locator) == database)
			try_end_window(&windows[i].locator, DT_NOEND);
	}
}

/*
 * End a wide window on any file of a database that CREATE DATABASE is about to clone, whether
 * or not the file is listed.  The caller has locked that template and nobody is connected to
 * it.  So the file cannot be dropped, and we can wait for the page: whoever has it locked is
 * not waiting for a transaction.
 */
void
expiry_end_template_file(const RelFileLocator *locator)
{
	Buffer buffer = pin_page(locator);

	if (BufferIsValid(buffer))
	{
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		end_locked_page(buffer, locator);
		UnlockReleaseBuffer(buffer);
	}
}

/*
 * End the windows of all of a template's listed files.  The caller has locked the
 * template, and nobody is connected to it.
 */
void
expiry_end_in_template(Oid database)
{
	WideWindow windows[MAX_WIDE_WINDOWS];
	int count = copy_list(windows);

	for (int i = 0; i < count; i++)
	{
		if (LocatorDatabase(windows[i].locator) == database)
			expiry_end_template_file(&windows[i].locator);
	}
}

/*
 * A database's files have been copied to another tablespace, so list the copies too.  The move
 * can still fail, so the originals stay listed, unless the list is full and a copy needs its
 * original's entry.  The caller's lock on the database keeps the worker away until either the
 * originals or the copies have been removed.
 */
void
expiry_follow_move(Oid database, Oid old_tablespace, Oid new_tablespace)
{
	LWLockAcquire(&list->list_lock, LW_EXCLUSIVE);
	for (int i = list->count - 1; i >= 0; i--)
	{
		WideWindow copy = list->windows[i];

		if (LocatorDatabase(copy.locator) != database ||
			LocatorTablespace(copy.locator) != old_tablespace)
			continue;

		LocatorTablespace(copy.locator) = new_tablespace;
		if (find_window(&copy.locator) == NULL)
			list->windows[list->count < MAX_WIDE_WINDOWS ? list->count++ : i] = copy;
	}
	LWLockRelease(&list->list_lock);
}

/*
 * End the windows that are at least age_ms old, or all of them if that is 0.  Return how many
 * milliseconds may pass before the next call, or NAP_UNTIL_WOKEN if the list was empty.
 */
static long
end_old_windows(long age_ms)
{
	WideWindow windows[MAX_WIDE_WINDOWS];
	int count = copy_list(windows);
	TimestampTz logged_by =
		age_ms > 0 ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), -age_ms) : DT_NOEND;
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

		/* Come back soon: the file may be locked, or have been listed anew since our copy. */
		nap_ms = Min(nap_ms, RETRY_MS);

		StartTransactionCommand();
		try_end_window(&windows[i].locator, logged_by);
		last_record = Max(last_record, XactLastRecEnd);
		smgrreleaseall();
		CommitTransactionCommand();
	}

	/*
	 * Flush our records, because standbys are sent only what is flushed.  We hold no lock or
	 * pin by now, so a slow flush holds up no commit that drops a file.
	 */
	XLogFlush(last_record);
	return nap_ms;
}

/* Set whether backends may list new wide windows. */
static void
set_open(bool open)
{
	LWLockAcquire(&list->list_lock, LW_EXCLUSIVE);
	list->open = open;
	LWLockRelease(&list->list_lock);
}

/*
 * Refuse new wide windows when the worker exits for any reason, since nobody would end them.
 * After an error the worker may still hold list_lock, so we release its LWLocks first.
 */
static void
close_list(int code, Datum arg)
{
	LWLockReleaseAll();
	set_open(false);
}

/* Let backends list wide windows for as long as this worker lives. */
void
expiry_worker_starts(void)
{
	before_shmem_exit(close_list, (Datum) 0);
	set_open(true);
}

/*
 * End the windows that have expired, and return how many milliseconds the worker may
 * sleep.
 */
long
expiry_work(void)
{
	return end_old_windows(LIFETIME_MS);
}

/*
 * End all windows before the worker exits.  Backends may still be drawing or have a page
 * locked, so keep trying for a second.  A window that is still left causes a gap at worst,
 * which is no reason to hold up a shutdown.
 */
void
expiry_worker_stops(void)
{
	set_open(false);
	for (int tries = 0; tries < LAST_TRIES && end_old_windows(0) != NAP_UNTIL_WOKEN; tries++)
		pg_usleep(LAST_RETRY_MS * 1000L);
}

static Size
expiry_size(void)
{
	return sizeof(ExpiryList);
}

/* Attach to the list.  A new list is empty, and takes no entries until the worker starts. */
static void
expiry_attach(void *memory, bool found)
{
	list = memory;
	if (!found)
		LWLockInitialize(&list->list_lock, LWLockNewTrancheId(TRANCHE_NAME));
	NameLWLockTranche(list->list_lock.tranche, TRANCHE_NAME);
}

void
expiry_init(void)
{
	static ShmemArea area = {"remote_wal wide windows", expiry_size, expiry_attach};

	shmem_register(&area);
}
