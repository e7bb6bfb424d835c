/*-------------------------------------------------------------------------
 *
 * stats.h
 *	  Shared counters.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_STATS_H
#define REMOTE_WAL_COMMON_STATS_H

/*
 * The counters, in the order of the columns of remote_wal.stats.  The column stats_reset comes
 * after the first STATS_COUNTERS_0_1_0 of them, which are those that version 0.1.0 had.
 */
typedef enum StatsCounter
{
	STATS_SIDECAR_RECORDS,
	STATS_SIDECAR_BYTES,
	STATS_SIDECAR_TUPLES,
	STATS_SEQUENCE_RECORDS,
	STATS_SEQUENCE_WAITS,
	STATS_SEQUENCE_WAIT_TIME, /* microseconds */
	STATS_SEQUENCE_CANCELLED_WAITS,
	STATS_COMMAND_RECORDS,
	STATS_COMMAND_BYTES,
	STATS_DRY_RUN_BYTES,
	STATS_DEADLOCKS_BROKEN,
} StatsCounter;

#define STATS_COUNTERS_0_1_0 (STATS_SEQUENCE_CANCELLED_WAITS + 1)
#define STATS_COUNTERS (STATS_DEADLOCKS_BROKEN + 1)

extern void stats_init(void);
extern void stats_add(StatsCounter counter, uint64 amount);

#endif
