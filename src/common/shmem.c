/*-------------------------------------------------------------------------
 *
 * shmem.c
 *	  Shared memory for the parts that need some.
 *
 * Each part of the library that needs shared memory registers an area at start-up, and this
 * file takes the server's two hooks for all of them.  Sizes depend on MaxBackends, which is not
 * known until every library is loaded, so a part gives a function for its size and not a
 * number.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "common/shmem.h"

static ShmemArea *areas;
static shmem_request_hook_type prev_shmem_request;
static shmem_startup_hook_type prev_shmem_startup;

/* Ask the server for the memory of all areas. */
static void
request_areas(void)
{
	if (prev_shmem_request)
		prev_shmem_request();

	for (const ShmemArea *area = areas; area; area = area->next)
		RequestAddinShmemSpace(CACHELINEALIGN(area->size()));
}

/* Create or find each area, and hand it to its part.  This runs again after a crash. */
static void
attach_areas(void)
{
	if (prev_shmem_startup)
		prev_shmem_startup();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	for (const ShmemArea *area = areas; area; area = area->next)
	{
		bool found;
		void *memory = ShmemInitStruct(area->name, area->size(), &found);

		if (!found)
			memset(memory, 0, area->size());
		area->attach(memory, found);
	}
	LWLockRelease(AddinShmemInitLock);
}

/* Register an area, which must be static.  Call this only while the library starts. */
void
shmem_register(ShmemArea *area)
{
	if (areas == NULL)
	{
		prev_shmem_request = shmem_request_hook;
		shmem_request_hook = request_areas;
		prev_shmem_startup = shmem_startup_hook;
		shmem_startup_hook = attach_areas;
	}
	area->next = areas;
	areas = area;
}
