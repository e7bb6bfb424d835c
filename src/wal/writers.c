/*-------------------------------------------------------------------------
 *
 * writers.c
 *	  How far into the WAL our records reach, and who may still write more.
 *
 * An operator removes the library on the strength of this, so "nobody is
 * capturing, and nobody will" has to be exact.  A backend's own copy of
 * the settings is not enough: a procedure that runs for hours starts one
 * transaction after another and never reloads.  The mode in force is therefore
 * the postmaster's, kept in shared memory.
 *
 * There are no locks.  A writer raises its flag and then reads the mode; a
 * reader reads the mode and then the flags.  Either the reader sees the flag,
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

typedef union BackendHorizon
{
	struct
	{
		pg_atomic_uint64 lsn;
		pg_atomic_uint32 capturing;
	} own;
	char pad[PG_CACHE_LINE_SIZE];
} BackendHorizon;

typedef struct SharedHorizon
{
	pg_atomic_uint32 mode;
	XLogRecPtr start_checkpoint; /* the last checkpoint before this start */
	char pad[PG_CACHE_LINE_SIZE];
	BackendHorizon backends[FLEXIBLE_ARRAY_MEMBER];
} SharedHorizon;

static SharedHorizon *shared;
static CaptureMode configured;
static bool publication_is_due;

static void
publish_mode(void *arg)
{
	publication_is_due = false;
	pg_atomic_write_u32(&shared->mode, configured.word);
}

/*
 * Called in every process that reloads; only the postmaster's call counts.
 *
 * A reload assigns one setting at a time, and a dry run must not write for real in
 * between.  The only sign of the reload's end is that its memory context goes.
 */
void
horizon_set_mode(CaptureMode mode)
{
	static MemoryContextCallback after_reload = {.func = publish_mode};

	configured = mode;
	if (shared && !IsUnderPostmaster && !publication_is_due)
	{
		MemoryContextRegisterResetCallback(CurrentMemoryContext, &after_reload);
		publication_is_due = true;
	}
}

CaptureMode
horizon_mode(void)
{
	return (CaptureMode){.word = pg_atomic_read_u32(&shared->mode)};
}

/* Returns the mode in force.  If that captures, call horizon_end_capture(). */
CaptureMode
horizon_begin_capture(void)
{
	CaptureMode mode = horizon_mode();

	if (!mode_captures(mode))
		return mode;

	pg_atomic_write_u32(&shared->backends[MyProcNumber].own.capturing, 1);
	pg_memory_barrier();
	mode = horizon_mode();
	if (!mode_captures(mode))
		horizon_end_capture();
	return mode;
}

void
horizon_advance(XLogRecPtr lsn)
{
	Assert(pg_atomic_read_u32(&shared->backends[MyProcNumber].own.capturing) == 1);
	pg_atomic_write_u64(&shared->backends[MyProcNumber].own.lsn, lsn);
}

void
horizon_end_capture(void)
{
	/* Whoever sees the flag down must see the last LSN. */
	pg_write_barrier();
	pg_atomic_write_u32(&shared->backends[MyProcNumber].own.capturing, 0);
}

Horizon
horizon_read(void)
{
	Horizon horizon = {.mode = horizon_mode()};

	/* Any WAL from before this start may hold sidecars. */
	horizon.lsn = GetXLogReplayRecPtr(NULL);
	horizon.lsn = Max(horizon.lsn, shared->start_checkpoint);

	pg_memory_barrier();
	for (int i = 0; i < MaxBackends; i++)
	{
		XLogRecPtr lsn;

		horizon.capturing += (int) pg_atomic_read_u32(&shared->backends[i].own.capturing);
		pg_read_barrier();
		lsn = pg_atomic_read_u64(&shared->backends[i].own.lsn);
		horizon.lsn = Max(horizon.lsn, lsn);
	}
	return horizon;
}

static Size
horizon_size(void)
{
	return offsetof(SharedHorizon, backends) + MaxBackends * sizeof(BackendHorizon);
}

static void
horizon_attach(void *memory, bool found)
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

	pg_atomic_init_u32(&shared->mode, configured.word);
	for (int i = 0; i < MaxBackends; i++)
	{
		pg_atomic_init_u64(&shared->backends[i].own.lsn, InvalidXLogRecPtr);
		pg_atomic_init_u32(&shared->backends[i].own.capturing, 0);
	}
}

void
horizon_init(void)
{
	static ShmemArea area = {"remote_wal horizon", horizon_size, horizon_attach};

	shmem_register(&area);
}
