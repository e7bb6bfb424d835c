/*-------------------------------------------------------------------------
 *
 * restore.c
 *	  Fetching WAL files with remote_wal.restore_command.
 *
 * The SQL functions that read the WAL run this command for a segment that is in neither pg_wal
 * nor remote_wal.archive_directory.
 *
 * A fetched file has a name only while its command runs.  The command writes into a folder of
 * its own under pgsql_tmp, and we open the file and remove the folder with all that is in it.
 * The file's space is then freed when it is closed, or when the process ends in any way.  If
 * the server crashes during the command, it removes the folder as it restarts.
 *
 * Nothing that a user supplies goes into the command.  This file takes no lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "catalog/pg_tablespace_d.h"
#include "common/file_utils.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "inspect/restore.h"
#include "inspect/shell.h"

/*
 * An exit status from 1 up to this one means that the archive lacks the file.  Higher ones are
 * the shell's own: it could not run the command, or a signal ended it.
 */
#define LAST_MISSING_STATUS 125

static char *restore_command;

/* Refuse a command that lacks %f or %p, or has a placeholder that we do not know. */
static bool
check_restore_command(char **value, void **extra, GucSource source)
{
	bool has_name = false;
	bool has_path = false;

	for (const char *c = strchr(*value, '%'); c != NULL; c = strchr(c + 2, '%'))
	{
		if (c[1] == 'f')
			has_name = true;
		else if (c[1] == 'p')
			has_path = true;
		else if (c[1] != '%')
		{
			GUC_check_errdetail("The only placeholders are %%f, %%p and %%%%.");
			return false;
		}
	}
	if (**value != '\0' && !(has_name && has_path))
	{
		GUC_check_errdetail("The command must contain %%f, the name of the WAL file, and %%p, the path to copy it to.");
		return false;
	}
	return true;
}

/*
 * Return the command with its placeholders filled in.  We make up both values ourselves, from
 * characters that need no quoting.
 */
static char *
build_command(const char *name, const char *path)
{
	StringInfoData command;

	initStringInfo(&command);
	for (const char *c = restore_command; *c != '\0'; c++)
	{
		if (*c != '%' || *++c == '%')
			appendStringInfoChar(&command, *c);
		else
			appendStringInfoString(&command, *c == 'f' ? name : path);
	}
	return command.data;
}

/*
 * Open the file that a successful command has written.  A cursor may keep the descriptor after
 * its subtransaction ends, so we cannot use OpenTransientFile().
 */
static int
open_delivered(const char *name, const char *path)
{
	int fd;

	if (!AcquireExternalFD())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_RESOURCES),
						errmsg("could not open restored WAL file \"%s\": %m", name),
						errhint("Close some cursors, or raise \"max_files_per_process\".")));
	fd = BasicOpenFile(path, (O_RDONLY | PG_BINARY) | O_CLOEXEC);
	if (fd < 0)
	{
		ReleaseExternalFD();
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not open restored WAL file \"%s\": %m", name),
						errdetail("\"remote_wal.restore_command\" reported success."),
						errhint("The command must write the file to %%p.")));
	}
	return fd;
}

/* Do the work of restore_open() in a folder that the caller removes. */
static int
fetch_into(const char *folder, const char *name, int *exit_status)
{
	char path[MAXPGPATH];
	char *command;
	int status;

	join_path_components(path, folder, name);
	command = build_command(name, path);
	status = shell_run(command, WAIT_EVENT_RESTORE_COMMAND);

	/* The command's text can hold secrets, so no message quotes it. */
	if (status == -1 || !WIFEXITED(status) || WEXITSTATUS(status) > LAST_MISSING_STATUS)
		ereport(ERROR, (errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
						errmsg("\"remote_wal.restore_command\" failed for WAL file \"%s\": %s",
							   name, wait_result_to_str(status)),
						errhint("The command's own messages are in the server's log.")));
	pfree(command);

	*exit_status = WEXITSTATUS(status);
	return *exit_status == 0 ? open_delivered(name, path) : -1;
}

/* Remove a command's folder, with any files of its own that the command has left there. */
static void
remove_folder(int code, Datum folder)
{
	(void) rmtree(DatumGetCString(folder), true);
}

/*
 * Fetch a WAL file, and return a descriptor that the caller must give to restore_close().
 * If the command says that the file is missing, return -1 and set "exit_status".
 */
int
restore_open(const char *name, int *exit_status)
{
	char parent[MAXPGPATH];
	char folder[MAXPGPATH];
	int fd;

	Assert(restore_is_set());
	TempTablespacePath(parent, DEFAULTTABLESPACE_OID);
	snprintf(folder, sizeof(folder), "%s/%s%d.remote_wal", parent, PG_TEMP_FILE_PREFIX, MyProcPid);
	PathNameCreateTemporaryDir(parent, folder);

	PG_ENSURE_ERROR_CLEANUP(remove_folder, CStringGetDatum(folder));
	fd = fetch_into(folder, name, exit_status);
	PG_END_ENSURE_ERROR_CLEANUP(remove_folder, CStringGetDatum(folder));

	remove_folder(0, CStringGetDatum(folder));
	return fd;
}

/* Close a fetched file, which frees its space. */
void
restore_close(int fd)
{
	close(fd);
	ReleaseExternalFD();
}

/* Is remote_wal.restore_command set? */
bool
restore_is_set(void)
{
	return restore_command[0] != '\0';
}

/* Define remote_wal.restore_command. */
void
restore_init(void)
{
	DefineCustomStringVariable("remote_wal.restore_command",
							   "Sets the shell command with which the WAL readers fetch an archived segment.",
							   NULL, &restore_command, "", PGC_SIGHUP, GUC_SUPERUSER_ONLY,
							   check_restore_command, NULL, NULL);
}
