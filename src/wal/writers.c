/*-------------------------------------------------------------------------
 *
 * writers.c
 *	  How far into the WAL our records reach, and who may still write more.
 *
 * An operator removes the library on the strength of this, so "nobody is
 * capturing, and nobody will" has to be exact.  A backend's own copy of
 * the settings is not enough: a procedure that runs for hours starts one
 * transaction after another and never reloads.  The settings in force is therefore
 * the postmaster's, kept in shared memory.
 *
 * There are no locks.  A writer raises its flag and then reads the settings; a
 * reader reads the settings and then the flags.  Either the reader sees the flag,
 * or the writer sees that capturing is off.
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

typedef union BackendWriter
{
	struct
	{
		pg_atomic_uint64 lsn;
		pg_atomic_uint32 is_writer;
	} own;
	char pad[PG_CACHE_LINE_SIZE];
} BackendWriter;

typedef struct SharedWriters
{
	pg_atomic_uint32 settings;
	XLogRecPtr start_checkpoint; /* the last checkpoint before this start */
	char pad[PG_CACHE_LINE_SIZE];
	BackendWriter backends[FLEXIBLE_ARRAY_MEMBER];
} SharedWriters;

static SharedWriters *shared;
static WalSettings configured;
static bool publication_is_due;

static void
publish_settings(void *arg)
{
	publication_is_due = false;
	pg_atomic_write_u32(&shared->settings, configured.word);
}

/*
 * Called in every process that reloads; only the postmaster's call counts.
 *
 * A reload assigns one setting at a time, and a dry run must not write for real in
 * between.  The only sign of the reload's end is that its memory context goes.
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

WalSettings
writers_settings(void)
{
	return (WalSettings){.word = pg_atomic_read_u32(&shared->settings)};
}

/* Returns the settings in force.  If that captures, call writers_leave(). */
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

void
writers_note_record(XLogRecPtr lsn)
{
	Assert(pg_atomic_read_u32(&shared->backends[MyProcNumber].own.is_writer) == 1);
	pg_atomic_write_u64(&shared->backends[MyProcNumber].own.lsn, lsn);
}

void
writers_leave(void)
{
	/* Whoever sees the flag down must see the last LSN. */
	pg_write_barrier();
	pg_atomic_write_u32(&shared->backends[MyProcNumber].own.is_writer, 0);
}

WritersStatus
writers_status(void)
{
	WritersStatus status = {.settings = writers_settings()};

	/* Any WAL from before this start may hold sidecars. */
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

static Size
writers_size(void)
{
	return offsetof(SharedWriters, backends) + MaxBackends * sizeof(BackendWriter);
}

static void
writers_attach(void *memory, bool found)
{
	ControlFileData *control;
	bool crc_ok;

	shared = memory;
	if (found)
		return;

	/* The server has checked this file already. */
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

void
writers_init(void)
{
	static ShmemArea area = {"remote_wal horizon", writers_size, writers_attach};

	shmem_register(&area);
}
