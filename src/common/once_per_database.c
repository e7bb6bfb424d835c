/*-------------------------------------------------------------------------
 *
 * once_per_database.c
 *	  Doing something, such as writing a log line, once for each database.
 *
 * Some of our log messages are about how a database is set up.  Writing them once for each
 * connection would flood the log of a server whose connections are short.  So for each such
 * message, or "topic", a list in shared memory names the databases that have had their turn.
 * The list's entries are claimed with compare-and-exchange and never freed, so there are no
 * locks.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"

#include "common/once_per_database.h"
#include "common/shmem.h"

/* Shared memory cannot grow, so any databases beyond this many get no turn. */
#define MAX_DATABASES 1024

/* For each topic, the OIDs of the databases that have had their turn, followed by InvalidOid */
static pg_atomic_uint32 (*databases)[MAX_DATABASES];

/*
 * Claim this database's turn for a topic.  Return true for the first such call in it since the
 * server started, unless the list is full.
 */
bool
once_per_database(OnceTopic topic)
{
	static bool asked[ONCE_TOPICS];

	if (asked[topic])
		return false;

	asked[topic] = true;
	for (int i = 0; i < MAX_DATABASES; i++)
	{
		uint32 found = InvalidOid;

		if (pg_atomic_compare_exchange_u32(&databases[topic][i], &found, MyDatabaseId))
			return true;
		if (found == MyDatabaseId)
			break;
	}
	return false;
}

static Size
once_size(void)
{
	return ONCE_TOPICS * sizeof(databases[0]);
}

static void
once_attach(void *memory, bool found)
{
	databases = memory;
	for (int topic = 0; topic < ONCE_TOPICS && !found; topic++)
	{
		for (int i = 0; i < MAX_DATABASES; i++)
			pg_atomic_init_u32(&databases[topic][i], InvalidOid);
	}
}

void
once_per_database_init(void)
{
	static ShmemArea area = {"remote_wal databases", once_size, once_attach};

	shmem_register(&area);
}
