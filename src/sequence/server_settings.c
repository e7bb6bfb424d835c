/*-------------------------------------------------------------------------
 *
 * server_settings.c
 *	  The server's own values of the settings that decide whether a draw is safe.
 *
 * The view remote_wal.safety needs to know what the configuration files say.  A backend cannot
 * tell, because a setting of its role or database replaces even the value that RESET goes back
 * to.  Our background worker has no such settings, so it copies its own values to shared
 * memory, when it starts and after each reload.
 *
 * The copy is marked invalid when the worker exits, since nobody would keep it up to date.  A
 * spinlock protects it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "storage/spin.h"

#include "common/shmem.h"
#include "sequence/server_settings.h"

typedef struct SharedSettings
{
	slock_t mutex;
	bool is_valid;
	DrawSettings settings;
} SharedSettings;

static SharedSettings *shared;

static void
withdraw(int code, Datum arg)
{
	SpinLockAcquire(&shared->mutex);
	shared->is_valid = false;
	SpinLockRelease(&shared->mutex);
}

/* Copy this process's settings to shared memory, as the server's.  Only the worker calls this. */
void
server_settings_share(void)
{
	DrawSettings settings = setting_draw_settings();

	/* The copy is invalid only on a worker's first call, so the callback is registered once. */
	if (!shared->is_valid)
		before_shmem_exit(withdraw, (Datum) 0);

	SpinLockAcquire(&shared->mutex);
	shared->settings = settings;
	shared->is_valid = true;
	SpinLockRelease(&shared->mutex);
}

/* Return the server's settings, or raise an error if the worker is not running. */
DrawSettings
server_settings_get(void)
{
	DrawSettings settings;
	bool is_valid;

	SpinLockAcquire(&shared->mutex);
	settings = shared->settings;
	is_valid = shared->is_valid;
	SpinLockRelease(&shared->mutex);

	if (!is_valid)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the remote_wal worker is not running"),
				 errdetail("Only the worker can tell the server's settings apart from this session's."),
				 errhint("If the server has just started, try again. Otherwise raise \"max_worker_processes\", and restart the server.")));
	return settings;
}

static Size
settings_size(void)
{
	return sizeof(SharedSettings);
}

static void
settings_attach(void *memory, bool found)
{
	shared = memory;
	if (!found)
		SpinLockInit(&shared->mutex);
}

void
server_settings_init(void)
{
	static ShmemArea area = {"remote_wal server settings", settings_size, settings_attach};

	shmem_register(&area);
}
