/*-------------------------------------------------------------------------
 *
 * dry_run.h
 *	  Counting the WAL that a dry run does not write.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_DRY_RUN_H
#define REMOTE_WAL_WAL_DRY_RUN_H

extern void dry_run_count_record(int length);

#endif
