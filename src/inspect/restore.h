/*-------------------------------------------------------------------------
 *
 * restore.h
 *	  Fetching WAL files with remote_wal.restore_command.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_INSPECT_RESTORE_H
#define REMOTE_WAL_INSPECT_RESTORE_H

extern void restore_init(void);
extern bool restore_is_set(void);
extern int restore_open(const char *name, int *exit_status);
extern void restore_close(int fd);

#endif
