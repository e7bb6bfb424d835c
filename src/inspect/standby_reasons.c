/*-------------------------------------------------------------------------
 *
 * standby_reasons.c
 *	  Whether the named standbys keep draws safe.
 *
 * For the view remote_wal.safety, this file says whether the standbys in
 * synchronous_standby_names could lose a drawn value at a failover.
 *
 * A draw that has waited for the synchronous standbys is safe if at least one of those that
 * confirmed it really has it.  A physical standby has all that it confirms.  A logical one
 * confirms all WAL too, but has the draw only if it is sent this database's
 * remote_wal.sequence_positions.
 *
 * Any named standby can come to be a synchronous one, when those ahead of it are down.  So
 * draws are safe unless as many logical standbys lack them as a commit needs confirmations.
 *
 * We match standbys by name, as the server does.  We cannot go by their sync_priority, because
 * that is always 0 if this server is itself a standby.  This reads catalogs and shared memory,
 * and locks no user's table.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_publication_rel.h"
#include "executor/spi.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "inspect/standby_reasons.h"
#include "sequence/position_table.h"

/*
 * Each logical slot, with the name that it has as a standby, and whether it is this database's.
 * A slot that is not connected goes by its own name, unless a connected standby has that name.
 */
#define LOGICAL_STANDBYS                                                                           \
	"SELECT coalesce(r.application_name, s.slot_name::text), s.database = current_database()"      \
	" FROM pg_replication_slots s LEFT JOIN pg_stat_replication r ON r.pid = s.active_pid"         \
	" WHERE s.slot_type = 'logical' AND (r.pid IS NOT NULL OR NOT EXISTS"                          \
	" (SELECT FROM pg_stat_replication WHERE lower(application_name) = s.slot_name::text))"        \
	" ORDER BY 1"

/* Does this publication send inserts?  It may have been dropped just now. */
static bool
sends_inserts(Oid publication)
{
	HeapTuple row = SearchSysCache1(PUBLICATIONOID, ObjectIdGetDatum(publication));
	bool result;

	if (!HeapTupleIsValid(row))
		return false;
	result = ((Form_pg_publication) GETSTRUCT(row))->pubinsert;
	ReleaseSysCache(row);
	return result;
}

/* Does this publication list the table, with neither a row filter nor a column list? */
static bool
lists_whole_table(Oid publication, Oid table)
{
	HeapTuple row =
		SearchSysCache2(PUBLICATIONRELMAP, ObjectIdGetDatum(table), ObjectIdGetDatum(publication));
	bool result;

	if (!HeapTupleIsValid(row))
		return false;
	result = heap_attisnull(row, Anum_pg_publication_rel_prqual, NULL) &&
			 heap_attisnull(row, Anum_pg_publication_rel_prattrs, NULL);
	ReleaseSysCache(row);
	return result;
}

/* Is the whole of remote_wal.sequence_positions in a publication that sends inserts? */
bool
positions_are_published(void)
{
	Oid table = position_table_oid();
	List *publications;
	ListCell *cell;

	if (!OidIsValid(table))
		return false;

	publications =
		list_difference_oid(GetAllTablesPublications(), GetRelationExcludedPublications(table));
	publications = list_concat(publications, GetSchemaPublications(get_rel_namespace(table)));
	foreach(cell, GetRelationIncludedPublications(table))
	{
		if (lists_whole_table(lfirst_oid(cell), table))
			publications = lappend_oid(publications, lfirst_oid(cell));
	}
	foreach(cell, publications)
	{
		if (sends_inserts(lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* Does synchronous_standby_names, which is not empty, cover a standby of this name? */
static bool
is_named(const char *name)
{
	const char *member = SyncRepConfig->member_names;

	for (int i = 0; i < SyncRepConfig->nmembers; i++)
	{
		if (pg_strcasecmp(member, name) == 0 || strcmp(member, "*") == 0)
			return true;
		member += strlen(member) + 1;
	}
	return false;
}

/*
 * Return why a draw that waits for the standbys is not safe from a failover, as C strings.  The
 * caller has set a safe search_path.
 */
List *
standby_reasons(bool is_published)
{
	MemoryContext caller = CurrentMemoryContext;
	List *reasons = NIL;

	if (SyncRepConfig == NULL)
		return list_make1("synchronous_standby_names is empty");
	if (max_wal_senders == 0)
		return list_make1("synchronous_standby_names has no effect, because max_wal_senders is 0");

	SPI_connect();
	if (SPI_execute(LOGICAL_STANDBYS, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the logical replication slots");
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		HeapTuple row = SPI_tuptable->vals[i];
		const char *name = SPI_getvalue(row, SPI_tuptable->tupdesc, 1);
		bool isnull;
		bool is_ours = DatumGetBool(SPI_getbinval(row, SPI_tuptable->tupdesc, 2, &isnull));

		if (is_named(name) && !(is_ours && is_published))
			reasons = lappend(reasons, psprintf("logical standby \"%s\" %s", name,
												is_ours ? "gets no sequence positions" :
														  "follows another database"));
	}
	SPI_finish();

	return list_length(reasons) >= SyncRepConfig->num_sync ? reasons : NIL;
}
