/*-------------------------------------------------------------------------
 *
 * stats.h
 *	  Shared counters.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_STATS_H
#define REMOTE_WAL_COMMON_STATS_H

/* In the order of the columns of remote_wal.stats */
typedef enum StatsCounter
{
	STATS_SIDECAR_RECORDS,
	STATS_SIDECAR_BYTES,
	STATS_SIDECAR_TUPLES,
	STATS_SEQUENCE_RECORDS,
	STATS_SEQUENCE_WAITS,
	STATS_SEQUENCE_WAIT_TIME, /* microseconds */
	STATS_SEQUENCE_CANCELLED_WAITS,
} StatsCounter;

#define STATS_COUNTERS (STATS_SEQUENCE_CANCELLED_WAITS + 1)

extern void stats_init(void);
extern void stats_add(StatsCounter counter, uint64 amount);

#endif
