/*-------------------------------------------------------------------------
 *
 * stats.c
 *	  Shared counters, and the functions behind the view remote_wal.stats.
 *
 * Each backend adds to counters of its own, which no other process writes, so counting takes no
 * lock.  The view sums the counters of all backends.  Since only its owner may write a counter,
 * a reset cannot zero them.  It stores the sums as a baseline instead, under a spinlock, and
 * the view subtracts that baseline.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "common/result.h"
#include "common/shmem.h"
#include "common/stats.h"
#include "compat.h"

typedef union BackendCounters
{
	pg_atomic_uint64 value[STATS_COUNTERS];
	char pad[PG_CACHE_LINE_SIZE];
} BackendCounters;

typedef struct Baseline
{
	uint64 value[STATS_COUNTERS];
	TimestampTz taken_at;
} Baseline;

typedef struct SharedStats
{
	slock_t mutex;
	Baseline baseline;
	BackendCounters backends[FLEXIBLE_ARRAY_MEMBER];
} SharedStats;

static SharedStats *shared;

SQL_FUNCTION(remote_wal_get_stats);
SQL_FUNCTION(remote_wal_stats_reset);

/* Add to one of this backend's counters.  This is safe during an abort. */
void
stats_add(StatsCounter counter, uint64 amount)
{
	pg_atomic_uint64 *value = &shared->backends[MyProcNumber].value[counter];

	Assert(MyProcNumber < MaxBackends);
	pg_atomic_write_u64(value, pg_atomic_read_u64(value) + amount);
}

/* Return the sum of one counter over all backends, since the server started. */
static uint64
total(int counter)
{
	uint64 sum = 0;

	for (int i = 0; i < MaxBackends; i++)
		sum += pg_atomic_read_u64(&shared->backends[i].value[counter]);
	return sum;
}

/*
 * Return the counters since the last reset.  The time of that reset was the last column in
 * 0.1.0, and releases only append columns, so the counters that were added later follow it.
 */
Datum
remote_wal_get_stats(PG_FUNCTION_ARGS)
{
	TupleDesc tupdesc = result_columns(fcinfo, STATS_COUNTERS_0_1_0 + 1, STATS_COUNTERS + 1);
	Datum values[STATS_COUNTERS + 1];
	bool nulls[STATS_COUNTERS + 1] = {0};
	Baseline baseline;

	/* Read the baseline before the counters, so that no difference is negative. */
	SpinLockAcquire(&shared->mutex);
	baseline = shared->baseline;
	SpinLockRelease(&shared->mutex);
	pg_read_barrier();

	for (int i = 0; i < STATS_COUNTERS; i++)
	{
		int64 value = (int64) (total(i) - baseline.value[i]);
		int column = i < STATS_COUNTERS_0_1_0 ? i : i + 1;

		if (i == STATS_SEQUENCE_WAIT_TIME)
			values[column] = Float8GetDatum((double) value / 1000.0);
		else
			values[column] = Int64GetDatum(value);
	}
	values[STATS_COUNTERS_0_1_0] = TimestampTzGetDatum(baseline.taken_at);

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(tupdesc, values, nulls)));
}

/* Make the counters start from zero, by taking a new baseline. */
Datum
remote_wal_stats_reset(PG_FUNCTION_ARGS)
{
	Baseline baseline = {.taken_at = GetCurrentTimestamp()};

	for (int i = 0; i < STATS_COUNTERS; i++)
		baseline.value[i] = total(i);

	SpinLockAcquire(&shared->mutex);
	shared->baseline = baseline;
	SpinLockRelease(&shared->mutex);

	PG_RETURN_VOID();
}

static Size
stats_size(void)
{
	return offsetof(SharedStats, backends) + MaxBackends * sizeof(BackendCounters);
}

static void
stats_attach(void *memory, bool found)
{
	shared = memory;
	if (found)
		return;

	SpinLockInit(&shared->mutex);
	shared->baseline.taken_at = GetCurrentTimestamp();
	for (int i = 0; i < MaxBackends; i++)
		for (int counter = 0; counter < STATS_COUNTERS; counter++)
			pg_atomic_init_u64(&shared->backends[i].value[counter], 0);
}

void
stats_init(void)
{
	static ShmemArea area = {"remote_wal stats", stats_size, stats_attach};

	shmem_register(&area);
}
