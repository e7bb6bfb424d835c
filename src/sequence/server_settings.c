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

typedef struct PublishedSettings
{
	slock_t mutex;
	bool is_valid;
	DrawSettings settings;
} PublishedSettings;

static PublishedSettings *published;

static void
withdraw(int code, Datum arg)
{
	SpinLockAcquire(&published->mutex);
	published->is_valid = false;
	SpinLockRelease(&published->mutex);
}

/* Copy this process's settings to shared memory, as the server's.  Only the worker calls this. */
void
server_settings_publish(void)
{
	DrawSettings settings = setting_draw_settings();

	/* The copy is invalid only on a worker's first call, so the callback is registered once. */
	if (!published->is_valid)
		before_shmem_exit(withdraw, (Datum) 0);

	SpinLockAcquire(&published->mutex);
	published->settings = settings;
	published->is_valid = true;
	SpinLockRelease(&published->mutex);
}

/* Return the server's settings, or raise an error if the worker is not running. */
DrawSettings
server_settings_get(void)
{
	DrawSettings settings;
	bool is_valid;

	SpinLockAcquire(&published->mutex);
	settings = published->settings;
	is_valid = published->is_valid;
	SpinLockRelease(&published->mutex);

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
	return sizeof(PublishedSettings);
}

static void
settings_attach(void *memory, bool found)
{
	published = memory;
	if (!found)
		SpinLockInit(&published->mutex);
}

void
server_settings_init(void)
{
	static ShmemArea area = {"remote_wal server settings", settings_size, settings_attach};

	shmem_register(&area);
}
