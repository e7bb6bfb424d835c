/*-------------------------------------------------------------------------
 *
 * writers.c
 *	  How far into the WAL our records reach, and who may still write more.
 *
 * A server without our library cannot replay or decode our records.  Before an operator removes
 * the library, the view remote_wal.status must therefore say exactly where the last of them ends,
 * and that no more will come.  This file keeps what the view needs for that in shared memory: the
 * settings that say what is written, and for each backend the end of its last record and an
 * is_writer flag.  A writer is a transaction that may still write our records.
 *
 * The settings are here because a backend's own copy can be out of date.  A procedure can start
 * one transaction after another for hours, and never reload.  So transactions go by the
 * postmaster's values, which we call the settings in force.
 *
 * There are no locks.  A transaction sets its is_writer flag and then reads the settings, while
 * writers_status() reads the settings and then the flags.  So if writers_status() finds the
 * settings off, either it sees the flag, or the transaction finds them off too and writes nothing.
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
		pg_atomic_uint64 lsn; /* the end of the last record written under this entry */
		pg_atomic_uint32 is_writer;
	} own;
	char pad[PG_CACHE_LINE_SIZE];
} BackendWriter;

typedef struct SharedWriters
{
	pg_atomic_uint32 settings;	 /* the WalSettings in force */
	XLogRecPtr start_checkpoint; /* the last checkpoint before the server started */
	char pad[PG_CACHE_LINE_SIZE];
	BackendWriter backends[FLEXIBLE_ARRAY_MEMBER];
} SharedWriters;

static SharedWriters *shared;
static WalSettings configured;		/* as this process last assigned them */
static bool callback_is_registered; /* will put_in_force() run when the reload ends? */

/* Put the configured settings in force.  This runs in the postmaster when a reload ends. */
static void
put_in_force(void *arg)
{
	callback_is_registered = false;
	pg_atomic_write_u32(&shared->settings, configured.word);
}

/*
 * Note new settings, and have them put in force when the reload ends.  Every process that reloads
 * calls this, but only the postmaster stores its values in shared memory.
 *
 * A reload assigns one setting at a time.  If each took effect at once, a reload that turns on
 * both the level and dry_run would write real records in between.  The server has no hook for the
 * end of a reload, but it then deletes the reload's memory context, so we register a callback on
 * that.
 */
void
writers_assign_settings(WalSettings settings)
{
	static MemoryContextCallback after_reload = {.func = put_in_force};

	configured = settings;
	if (shared && !IsUnderPostmaster && !callback_is_registered)
	{
		MemoryContextRegisterResetCallback(CurrentMemoryContext, &after_reload);
		callback_is_registered = true;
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

	/* Set the flag, and only then read the settings that we go by.  The banner says why. */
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
	/* A process that sees is_writer cleared must also see the LSN of our last record. */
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
	 * The backends' LSNs are lost at a restart, so we assume that all WAL from before the server
	 * started holds our records.  That WAL ends where replay ended, or at the shutdown checkpoint
	 * if there was no recovery.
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
