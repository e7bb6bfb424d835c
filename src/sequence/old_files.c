/*-------------------------------------------------------------------------
 *
 * old_files.c
 *	  The sequence files that this transaction has replaced or dropped.
 *
 * ALTER SEQUENCE gives a sequence a new file, and DROP takes its file away.  The old file
 * stays on disk until the commit.  It becomes the sequence again if the commit is lost in a
 * crash or failover, or if a prepared transaction is rolled back, so the values that were
 * drawn from it before the change still need protection.  This file finds such files for
 * sync.c, and logs their positions.
 *
 * The catalogs no longer lead to an old file.  We look among the files that the commit will
 * remove, and recognise a sequence's by the layout of its page.  Our lock on the sequence
 * keeps other backends from drawing from it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/storage.h"
#include "storage/bufmgr.h"

#include "compat.h"
#include "sequence/old_files.h"
#include "sequence/tuple.h"

/* Is the file one of the first "count" in the array? */
static bool
is_among(const RelFileLocator *file, const RelFileLocator *files, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (RelFileLocatorEquals(files[i], *file))
			return true;
	}
	return false;
}

/*
 * Go through the logged sequence files that were there before this transaction and that its
 * commit removes, and return whether there are any.  If last_record is not NULL, also log the
 * exact position of each file, and set *last_record to the end of the last of those records.
 */
static bool
visit_old_files(XLogRecPtr *last_record)
{
	RelFileLocator *removed;
	RelFileLocator *created;
	int nremoved = smgrGetPendingDeletes(true, &removed);
	int ncreated = smgrGetPendingDeletes(false, &created);
	bool found = false;

	for (int i = 0; i < nremoved && (last_record || !found); i++)
	{
		Buffer buffer = is_among(&removed[i], created, ncreated) ? InvalidBuffer :
																   sequence_file_pin(&removed[i]);
		const FormData_pg_sequence_data *data;

		if (!BufferIsValid(buffer))
			continue;

		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		data = sequence_tuple(buffer);
		found |= data != NULL;
		if (data && last_record)
			*last_record = sequence_tuple_log(buffer, &removed[i], data->last_value, 0);
		UnlockReleaseBuffer(buffer);
	}

	if (removed)
		pfree(removed);
	if (created)
		pfree(created);
	return found;
}

/* Has this transaction replaced or dropped the file of a logged sequence? */
bool
old_files_exist(void)
{
	return visit_old_files(NULL);
}

/*
 * Log the position of each replaced or dropped file, and return an LSN that covers them
 * all.  The LSN is invalid if there is no such file.
 */
XLogRecPtr
old_files_log_positions(void)
{
	XLogRecPtr last_record = InvalidXLogRecPtr;

	visit_old_files(&last_record);
	return last_record;
}
