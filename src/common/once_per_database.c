/*-------------------------------------------------------------------------
 *
 * once_per_database.c
 *	  Doing something, such as writing a log line, once for each database.
 *
 * Doing it once for each connection would flood the log of a server whose connections are
 * short.  So a list in shared memory names the databases that have had their turn.  Its
 * entries are claimed with compare-and-exchange and never freed, so there are no locks.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"

#include "common/once_per_database.h"
#include "common/shmem.h"

#define MAX_DATABASES 1024

/* The OIDs of the databases that have had their turn, followed by InvalidOid */
static pg_atomic_uint32 *databases;

/*
 * Claim this database's turn.  Return true for the first call in it since the server started,
 * unless the list is full.
 */
bool
once_per_database(void)
{
	static bool asked;

	for (int i = 0; i < MAX_DATABASES && !asked; i++)
	{
		uint32 found = InvalidOid;

		if (pg_atomic_compare_exchange_u32(&databases[i], &found, MyDatabaseId))
			return asked = true;
		asked = found == MyDatabaseId;
	}
	asked = true;
	return false;
}

static Size
once_size(void)
{
	return MAX_DATABASES * sizeof(pg_atomic_uint32);
}

static void
once_attach(void *memory, bool found)
{
	databases = memory;
	for (int i = 0; i < MAX_DATABASES && !found; i++)
		pg_atomic_init_u32(&databases[i], InvalidOid);
}

void
once_per_database_init(void)
{
	static ShmemArea area = {"remote_wal databases", once_size, once_attach};

	shmem_register(&area);
}
