/*-------------------------------------------------------------------------
 *
 * shell.h
 *	  Running a shell command that the backend can end at any time.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_INSPECT_SHELL_H
#define REMOTE_WAL_INSPECT_SHELL_H

extern int shell_run(const char *command, uint32 wait_event);

#endif
