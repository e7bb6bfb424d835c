/*-------------------------------------------------------------------------
 *
 * remote_wal.c
 *	  The start of the library, which starts every part.
 *
 * remote_wal logs the command ids that the server's WAL leaves out, and makes sequence values
 * durable before they are relied on.
 *
 * _PG_init() runs once, in the postmaster.  Each part defines its settings, asks for its shared
 * memory and takes its hooks here, and backends inherit the result.  docs/internals.md explains
 * the parts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "command/forgery.h"
#include "command/user.h"
#include "common/once_per_database.h"
#include "common/stats.h"
#include "common/version.h"
#include "common/worker_latch.h"
#include "compat.h"
#include "heap.h"
#include "inspect/restore.h"
#include "inspect/segment.h"
#include "object_access.h"
#include "sequence/detect.h"
#include "sequence/fmgr_wrappers.h"
#include "sequence/identity_plan.h"
#include "sequence/label.h"
#include "sequence/page.h"
#include "sequence/position_cache.h"
#include "sequence/position_table.h"
#include "sequence/server_settings.h"
#include "sequence/settings.h"
#include "sequence/standby_wait.h"
#include "sequence/standbys.h"
#include "sequence/window_expiry.h"
#include "sidecar/batch.h"
#include "sidecar/pins.h"
#include "statement.h"
#include "transaction.h"
#include "wal/catalog_redo.h"
#include "wal/message_slots.h"
#include "wal/rmgr.h"
#include "wal/settings.h"
#include "wal/writers.h"
#include "worker.h"

PG_MODULE_MAGIC;

/* Start the parts.  A resource manager and shared memory can only be set up at server start. */
void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("remote_wal must be loaded via \"shared_preload_libraries\""),
				 errhint("Add remote_wal to \"shared_preload_libraries\" and restart the server, standbys first.")));

	version_init();
	writers_init();
	statement_init();
	transaction_init();
	object_access_init();
	once_per_database_init();
	stats_init();
	worker_latch_init();
	worker_init();

	rmgr_init();
	catalog_redo_init();
	wal_settings_init(heap_hooks_init());
	message_slots_init();
	user_init();
	forgery_init();
	pins_init();
	batch_init();

	sequence_settings_init();
	server_settings_init();
	detect_init();
	sequence_page_init();
	label_init();
	expiry_init();
	position_table_init();
	position_cache_init();
	standbys_init();
	standby_wait_init(batch_flush);
	identity_plan_init(fmgr_wrappers_init());

	segment_init();
	restore_init();

	MarkGUCPrefixReserved("remote_wal");
}
