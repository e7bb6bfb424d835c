/*-------------------------------------------------------------------------
 *
 * file_names.h
 *	  Which table each file of a range of WAL belongs to.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_INSPECT_FILE_NAMES_H
#define REMOTE_WAL_INSPECT_FILE_NAMES_H

#include "compat.h"
#include "wal/file_record.h"

/* What a file holds, as far as the catalogs and the file records so far tell */
typedef enum FileIdentity
{
	FILE_IS_UNKNOWN,
	FILE_IS_LISTED,	 /* a table that the caller wants */
	FILE_IS_OMITTED, /* a catalog, TOAST, or a table that the caller does not want */
} FileIdentity;

typedef struct NamedFile
{
	RelFileLocator locator; /* hash key */
	FileIdentity identity;
	Oid relid;				 /* invalid unless the table exists, in this database */
	text *name;				 /* NULL unless the file is listed */
	XLogRecPtr copied_until; /* changes before this LSN are the copies that a rewrite made */
} NamedFile;

typedef struct FileNames FileNames;

extern FileNames *file_names_create(const List *wanted);
extern NamedFile *file_names_get(FileNames *names, const RelFileLocator *locator);
extern NamedFile *file_names_learn(FileNames *names, const FileRecord *record, XLogRecPtr lsn);

#endif
