/*-------------------------------------------------------------------------
 *
 * remote_wal.c
 *	  Library start-up: one call per part.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "common/extension.h"
#include "common/once.h"
#include "common/stats.h"
#include "common/wakeup.h"
#include "compat.h"
#include "inspect/segment.h"
#include "sequence/flush.h"
#include "sequence/label.h"
#include "sequence/mode.h"
#include "sequence/page.h"
#include "sequence/redirect.h"
#include "sequence/standbys.h"
#include "sequence/touched.h"
#include "sequence/wait.h"
#include "sequence/wide.h"
#include "sequence/wrapper.h"
#include "sidecar/batch.h"
#include "sidecar/capture.h"
#include "sidecar/catalog_redo.h"
#include "sidecar/horizon.h"
#include "sidecar/level.h"
#include "sidecar/rmgr.h"
#include "statement.h"
#include "transaction.h"
#include "worker.h"

PG_MODULE_MAGIC;

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("remote_wal must be loaded via \"shared_preload_libraries\""),
				 errhint("Add remote_wal to \"shared_preload_libraries\" and restart the server, standbys first.")));

	extension_init();
	horizon_init();
	statement_init();
	transaction_init();
	once_init();
	stats_init();
	wakeup_init();
	worker_init();

	rmgr_init();
	catalog_redo_init();
	level_init(capture_init());
	batch_init();

	mode_init();
	touched_init();
	sequence_page_init();
	label_init();
	wide_init();
	flush_init();
	standbys_init();
	wait_init(batch_flush);
	redirect_init(wrapper_init());

	segment_init();

	MarkGUCPrefixReserved("remote_wal");
}
