/*-------------------------------------------------------------------------
 *
 * shell.c
 *	  Running a shell command that the backend can end at any time.
 *
 * restore.c runs remote_wal.restore_command through this file, and a query that waits for the
 * command must be able to be cancelled.  system() ignores a cancel, and pclose() waits for as
 * long as the command takes.  So we wait on the latch, and kill the command's processes if an
 * error ends that wait.
 *
 * The command gets a process group of its own, because SIGKILL to our own group would kill the
 * backend too.  We start the command through a supervising shell, which stays in our group.
 * That supervisor sends its own process id and the command's through a pipe, and it kills the
 * command at an immediate shutdown, when the backend exits without any cleanup.  Only the
 * supervisor holds the pipe, so the pipe ends when the command does, whatever the command
 * writes or leaves in the background.
 *
 * The caller must hold no lightweight lock, since that would hold off the cancel.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>
#include <sys/wait.h>
#ifdef HAVE_SYS_PRCTL_H
#include <sys/prctl.h>
#endif

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/latch.h"

#include "inspect/shell.h"

/*
 * The supervisor's script, before and after the quoted command.  A cancel or a termination is
 * sent to our whole group, and the supervisor outlasts both.  It ignores them only once the
 * command has started, since a process inherits ignored signals.  On a system without the
 * setsid program the command stays in our group, and we can kill only its first process.  We
 * look for setsid with a shell builtin, since a process started for that could be orphaned by a
 * kill (see adopt_orphans()).
 */
#define SCRIPT_HEAD                                                                                \
	"trap : INT TERM; trap 'kill -KILL $! -$!' QUIT; "                                             \
	"command -v setsid >/dev/null && set -- setsid; $1 /bin/sh -c '"
#define SCRIPT_TAIL "' </dev/null >/dev/null & trap '' INT TERM; echo $$ $!; wait $!"

/* How long we wait for killed processes to go.  One that is stuck in the kernel may never. */
#define REAP_TIMEOUT_MS 1000

/* A command that was started */
typedef struct Job
{
	FILE *pipe;		/* from the supervisor */
	int supervisor; /* its process id */
	int leader;		/* the id of the command's first process and of its group, or 0 */
} Job;

/*
 * Say whether our descendants become our own children when their parents die.  Otherwise
 * they pass to process 1.  In a container that is often the postmaster, which takes any
 * child that was killed for a crashed backend, and restarts the server.
 */
static void
adopt_orphans(bool adopt)
{
#ifdef PR_SET_CHILD_SUBREAPER
	(void) prctl(PR_SET_CHILD_SUBREAPER, (unsigned long) adopt, 0UL, 0UL, 0UL);
#endif
}

/* Collect the dead children that waitpid() finds for "target".  Return true if none is left. */
static bool
reap(pid_t target)
{
	pid_t found;

	do
		found = waitpid(target, NULL, WNOHANG);
	while (found > 0);
	return found < 0;
}

/* Kill a job's processes and close its pipe.  This runs at an error, FATAL ones included. */
static void
kill_job(int code, Datum arg)
{
	const Job *job = (const Job *) DatumGetPointer(arg);

	adopt_orphans(true);

	/*
	 * Kill the command's first process by its own id too, since it may not have made its group
	 * yet.
	 */
	kill(job->supervisor, SIGKILL);
	kill(job->leader, SIGKILL);
	kill(-job->leader, SIGKILL);
	ClosePipeStream(job->pipe);

	for (int ms = 0; ms < REAP_TIMEOUT_MS && !(reap(job->leader) && reap(-job->leader)); ms++)
		pg_usleep(1000);
	adopt_orphans(false);
}

/*
 * Start the supervisor and read the process ids, which it sends at once.  If it dies before
 * that, "leader" is 0.
 */
static Job
start_job(const char *command)
{
	Job job = {0};
	StringInfoData script;
	char line[64];

	initStringInfo(&script);
	appendStringInfoString(&script, SCRIPT_HEAD);
	for (const char *c = command; *c != '\0'; c++)
	{
		if (*c == '\'')
			appendStringInfoString(&script, "'\\''");
		else
			appendStringInfoChar(&script, *c);
	}
	appendStringInfoString(&script, SCRIPT_TAIL);

	job.pipe = OpenPipeStream(script.data, PG_BINARY_R);
	if (job.pipe == NULL)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not start a shell: %m")));
	pfree(script.data);

	if (fgets(line, sizeof(line), job.pipe) != NULL)
	{
		char *rest;

		job.supervisor = (int) strtol(line, &rest, 10);
		job.leader = (int) strtol(rest, NULL, 10);
	}
	return job;
}

/*
 * Wait until the supervisor has exited.  It writes nothing more, so the pipe becomes readable
 * only when it is closed.
 */
static void
wait_for_job(const Job *job, uint32 wait_event)
{
	int events;

	do
	{
		CHECK_FOR_INTERRUPTS();
		events = WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH,
								   fileno(job->pipe), -1, wait_event);
		ResetLatch(MyLatch);
	} while (!(events & WL_SOCKET_READABLE));
}

/*
 * Run a command in the data directory, and return its status as pclose() does.  A command
 * that a signal ended has an exit status above 128.  Its standard output is discarded, and
 * its standard error is the server's.
 */
int
shell_run(const char *command, uint32 wait_event)
{
	Job job = start_job(command);
	int status;

	if (job.supervisor > 1 && job.leader > 1)
	{
		PG_ENSURE_ERROR_CLEANUP(kill_job, PointerGetDatum(&job));
		wait_for_job(&job, wait_event);
		PG_END_ENSURE_ERROR_CLEANUP(kill_job, PointerGetDatum(&job));
	}
	status = ClosePipeStream(job.pipe);

	/*
	 * A cancel can kill a supervisor that has not set its traps yet.  Report the cancel then,
	 * and not a failure of the command.
	 */
	CHECK_FOR_INTERRUPTS();
	return status;
}
