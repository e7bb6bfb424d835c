/*-------------------------------------------------------------------------
 *
 * writers.c
 *	  How far into the WAL our records reach, and who may still write more.
 *
 * A writer is a transaction that may still write our records.  An operator removes the
 * library on the strength of this file's answer, so "there is no writer, and there will be
 * none" has to be exact.  A backend's own copy of the settings is not enough: a procedure
 * that runs for hours starts one transaction after another and never reloads.  The
 * settings in force are therefore the postmaster's, kept in shared memory.
 *
 * There are no locks.  A writer raises its flag and then reads the settings;
 * writers_status() reads the settings and then the flags.  Either writers_status() sees
 * the flag, or the writer sees that the settings are off.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlogrecovery.h"
#include "common/controldata_utils.h"
#include "miscadmin.h"
#include "port/atomics.h"

#include "common/shmem.h"
#include "compat.h"
#include "wal/writers.h"

/* One backend's entry.  Only that backend changes it, and it has a cache line to itself. */
typedef union BackendWriter
{
	struct
	{
		pg_atomic_uint64 lsn; /* where this entry's last record ends */
		pg_atomic_uint32 is_writer;
	} own;
	char pad[PG_CACHE_LINE_SIZE];
} BackendWriter;

typedef struct SharedWriters
{
	pg_atomic_uint32 settings;	 /* the WalSettings in force */
	XLogRecPtr start_checkpoint; /* the last checkpoint before this start */
	char pad[PG_CACHE_LINE_SIZE];
	BackendWriter backends[FLEXIBLE_ARRAY_MEMBER];
} SharedWriters;

static SharedWriters *shared;
static WalSettings configured;	/* as this process last assigned them */
static bool publication_is_due; /* is publish_settings() registered? */

/* Put the configured settings in force.  This runs in the postmaster when a reload ends. */
static void
publish_settings(void *arg)
{
	publication_is_due = false;
	pg_atomic_write_u32(&shared->settings, configured.word);
}

/*
 * Note new settings, and have them put in force when the reload ends.  Every process that
 * reloads calls this, but only the postmaster publishes.
 *
 * A reload assigns one setting at a time.  If each were published at once, a reload that
 * turns on both the level and dry_run would write real records in between.  The server has
 * no hook for the end of a reload, so we wait for it to delete the reload's memory
 * context.
 */
void
writers_publish_settings(WalSettings settings)
{
	static MemoryContextCallback after_reload = {.func = publish_settings};

	configured = settings;
	if (shared && !IsUnderPostmaster && !publication_is_due)
	{
		MemoryContextRegisterResetCallback(CurrentMemoryContext, &after_reload);
		publication_is_due = true;
	}
}

/* Return the settings in force.  To write records by them, use writers_join() instead. */
WalSettings
writers_settings(void)
{
	return (WalSettings){.word = pg_atomic_read_u32(&shared->settings)};
}

/*
 * Return the settings in force.  If they call for records, this transaction is now a
 * writer, and must call writers_leave() after its last record.
 */
WalSettings
writers_join(void)
{
	WalSettings settings = writers_settings();

	if (!wal_settings_write_records(settings))
		return settings;

	pg_atomic_write_u32(&shared->backends[MyProcNumber].own.is_writer, 1);
	pg_memory_barrier();
	settings = writers_settings();
	if (!wal_settings_write_records(settings))
		writers_leave();
	return settings;
}

/*
 * Note where a record that we have just inserted ends.  The caller must be a writer.  This
 * is safe in a critical section.
 */
void
writers_note_record(XLogRecPtr lsn)
{
	Assert(pg_atomic_read_u32(&shared->backends[MyProcNumber].own.is_writer) == 1);
	pg_atomic_write_u64(&shared->backends[MyProcNumber].own.lsn, lsn);
}

/* Stop being a writer. */
void
writers_leave(void)
{
	/* A process that sees our flag down must also see our last LSN. */
	pg_write_barrier();
	pg_atomic_write_u32(&shared->backends[MyProcNumber].own.is_writer, 0);
}

/*
 * Return the settings in force, the number of writers, and an LSN that none of our records
 * ends after.  The LSN is final if the settings are off and there is no writer.  It means
 * nothing during recovery, which may replay more of our records.
 */
WritersStatus
writers_status(void)
{
	WritersStatus status = {.settings = writers_settings()};

	/*
	 * Any WAL from before this start may hold our records.  That WAL ends where replay
	 * ended, or at the shutdown checkpoint if there was no recovery.
	 */
	status.lsn = GetXLogReplayRecPtr(NULL);
	status.lsn = Max(status.lsn, shared->start_checkpoint);

	pg_memory_barrier();
	for (int i = 0; i < MaxBackends; i++)
	{
		XLogRecPtr lsn;

		status.writers += (int) pg_atomic_read_u32(&shared->backends[i].own.is_writer);
		pg_read_barrier();
		lsn = pg_atomic_read_u64(&shared->backends[i].own.lsn);
		status.lsn = Max(status.lsn, lsn);
	}
	return status;
}

/* Return the size of our shared memory. */
static Size
writers_size(void)
{
	return offsetof(SharedWriters, backends) + MaxBackends * sizeof(BackendWriter);
}

/* Attach to our shared memory, and initialize it if it is new. */
static void
writers_attach(void *memory, bool found)
{
	ControlFileData *control;
	bool crc_ok;

	shared = memory;
	if (found)
		return;

	/* The server has checked the control file already, so we ignore crc_ok. */
	control = get_controlfile(DataDir, &crc_ok);
	shared->start_checkpoint = control->checkPoint;
	pfree(control);

	pg_atomic_init_u32(&shared->settings, configured.word);
	for (int i = 0; i < MaxBackends; i++)
	{
		pg_atomic_init_u64(&shared->backends[i].own.lsn, InvalidXLogRecPtr);
		pg_atomic_init_u32(&shared->backends[i].own.is_writer, 0);
	}
}

/* Ask for our shared memory. */
void
writers_init(void)
{
	static ShmemArea area = {"remote_wal writers", writers_size, writers_attach};

	shmem_register(&area);
}
