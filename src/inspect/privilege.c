/*-------------------------------------------------------------------------
 *
 * privilege.c
 *	  A hint for users who may not run the WAL readers.
 *
 * The readers are guarded by EXECUTE privileges, which the executor checks.  The executor's
 * error does not say which role has those privileges.  So the readers have a planner support
 * function that makes the same check a little earlier, and adds a hint.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/supportnodes.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "compat.h"

SQL_FUNCTION(remote_wal_reader_support);

/*
 * The readers' planner support function.  It raises an error with a hint if the user may
 * not run the reader, and never changes the plan.  The executor's own check still applies.
 */
Datum
remote_wal_reader_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestSimplify))
	{
		Oid funcid = ((SupportRequestSimplify *) request)->fcall->funcid;

		if (function_aclcheck(funcid, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
			ereport(ERROR,
					(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					 errmsg("permission denied for function %s", get_func_name(funcid)),
					 errhint("Reading WAL needs the privileges of the \"pg_read_server_files\" role, or EXECUTE on this function.")));
	}
	PG_RETURN_POINTER(NULL);
}
