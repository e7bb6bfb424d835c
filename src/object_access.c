/*-------------------------------------------------------------------------
 *
 * object_access.c
 *	  The object access hook, which tells the parts of DDL and of function calls.
 *
 * The server calls this hook when it creates, alters or drops an object, and when it prepares
 * to call a function.  This file only passes each event on to the parts of the library that
 * need it: file records in command/, and the tracking of sequences in sequence/.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "catalog/pg_namespace.h"

#include "command/files.h"
#include "object_access.h"
#include "sequence/database_copy.h"
#include "sequence/fmgr_wrappers.h"
#include "sequence/label.h"
#include "sequence/position_cache.h"
#include "sequence/renames.h"
#include "sequence/sync.h"

static object_access_hook_type next_object_access;

/* Pass on an event that is about a whole relation. */
static void
on_relation(ObjectAccessType access, Oid relid, const void *arg)
{
	if (access == OAT_POST_CREATE)
		files_after_create(relid);
	else if (access == OAT_POST_ALTER)
		renames_note_relation(relid);
	else if (access == OAT_DROP)
	{
		const ObjectAccessDrop *drop = arg;

		label_before_drop(relid);
		sync_before_drop(relid);
		renames_note_relation(relid);
		files_before_drop(relid, (drop->dropflags & PERFORM_DELETION_INTERNAL) != 0);
	}
}

static void
on_object_access(ObjectAccessType access, Oid classId, Oid objectId, int subId, void *arg)
{
	if (access == OAT_FUNCTION_EXECUTE)
		fmgr_wrappers_note_function(objectId);
	else if (classId == DatabaseRelationId)
	{
		database_object_access(access, objectId);
		if (access == OAT_DROP)
			position_cache_forget_database(objectId);
	}
	else if (classId == RelationRelationId && subId == 0)
		on_relation(access, objectId, arg);
	else if (classId == NamespaceRelationId && access == OAT_POST_ALTER)
		renames_note_schema(objectId);

	if (next_object_access)
		next_object_access(access, classId, objectId, subId, arg);
}

void
object_access_init(void)
{
	next_object_access = object_access_hook;
	object_access_hook = on_object_access;
}
