/*-------------------------------------------------------------------------
 *
 * segment.c
 *	  Finding the file that holds a WAL segment.
 *
 * It is in pg_wal or in remote_wal.archive_directory.  People put files into both, so
 * each one is checked before it is read.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/timeline.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "storage/fd.h"
#include "utils/guc.h"

#include "inspect/segment.h"

#define DECOMPRESS_HINT "The readers need the segments as the server wrote them."

static char *archive_directory;

typedef struct Listing
{
	XLogSegNo first_after;	  /* the next segment that the folder has, or 0 */
	char stand_in[MAXPGPATH]; /* or empty */
	char packed[MAXPGPATH];	  /* the wanted name with a suffix, or empty */
} Listing;

/*
 * The segment in which a timeline ends need not exist under its own name.  A
 * promotion renames it to *.partial, and recovery from an archive fetches only
 * the next timeline's copy.  Both begin with the same WAL.
 *
 * An archive can also hold timelines that branched off ours, so there we go by
 * "history".  In pg_wal a later timeline is that of a promotion during the scan.
 */
static Listing
list_folder(const char *folder, XLogSegNo wanted, TimeLineID wanted_tli, List *history)
{
	Listing listing = {0};
	TimeLineID stand_in_tli = 0;
	char name[MAXFNAMELEN];
	DIR *dir = AllocateDir(folder);
	const struct dirent *entry;

	XLogFileName(name, wanted_tli, wanted, wal_segment_size);
	if (dir == NULL)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not look for WAL file \"%s\" in directory \"%s\": %m", name, folder),
				 history ? errhint("Check \"remote_wal.archive_directory\".") : 0));

	while ((entry = ReadDir(dir, folder)) != NULL)
	{
		XLogSegNo segno;
		TimeLineID tli;

		if (!IsXLogFileName(entry->d_name) && !IsPartialXLogFileName(entry->d_name))
		{
			if (strncmp(entry->d_name, name, XLOG_FNAME_LEN) == 0 && !strstr(entry->d_name, ".backup"))
				join_path_components(listing.packed, folder, entry->d_name);
			continue;
		}

		XLogFromFileName(entry->d_name, &tli, &segno, wal_segment_size);
		if (history && !tliInHistory(tli, history))
			continue;
		if (segno > wanted && (listing.first_after == 0 || segno < listing.first_after))
			listing.first_after = segno;
		if (segno == wanted && tli >= wanted_tli && (stand_in_tli == 0 || tli < stand_in_tli))
		{
			stand_in_tli = tli;
			join_path_components(listing.stand_in, folder, entry->d_name);
		}
	}
	FreeDir(dir);
	return listing;
}

/* Raises an error. */
void
segment_report_removed(XLogSegNo segno, TimeLineID tli)
{
	XLogSegNo oldest = list_folder(XLOGDIR, segno, tli, NIL).first_after;
	XLogSegNo last_removed = XLogGetLastRemovedSegno();
	char name[MAXFNAMELEN];

	/* A checkpoint may be in the middle of removing them. */
	oldest = Max(oldest, Max(last_removed, segno) + 1);
	XLogFileName(name, tli, segno, wal_segment_size);

	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_FILE),
			 errmsg("WAL at %X/%X has already been removed",
					LSN_FORMAT_ARGS((XLogRecPtr) segno * wal_segment_size)),
			 archive_directory[0] != '\0' ? errdetail("File \"%s\" is neither in \"%s\" nor in \"%s\".", name, XLOGDIR, archive_directory) : errdetail("The oldest LSN that can be read is %X/%X.", LSN_FORMAT_ARGS((XLogRecPtr) oldest * wal_segment_size)),
			 errhint("Hold WAL with a replication slot or \"wal_keep_size\", or set \"remote_wal.archive_directory\".")));
}

static void
check_file(int fd, const char *path, XLogSegNo segno)
{
	XLogLongPageHeaderData header;
	ssize_t got = pread(fd, &header, sizeof(header), 0);
	struct stat file;

	if (got < 0 || fstat(fd, &file) < 0)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not read file \"%s\": %m", path)));

	if (got == sizeof(header) && header.std.xlp_magic != XLOG_PAGE_MAGIC)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("WAL file \"%s\" is compressed, or is not WAL of this PostgreSQL version", path),
				 errhint(DECOMPRESS_HINT)));
	if (got == sizeof(header) && header.xlp_sysid != GetSystemIdentifier())
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("WAL file \"%s\" is from another cluster", path),
				 errdetail("Its system identifier is %llu, and this cluster's is %llu.",
						   (unsigned long long) header.xlp_sysid, (unsigned long long) GetSystemIdentifier())));
	if (got < (ssize_t) sizeof(header) || file.st_size < wal_segment_size)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("WAL file \"%s\" is truncated", path),
				 errdetail("It has %lld of %d bytes.", (long long) file.st_size, wal_segment_size)));
	if (header.std.xlp_pageaddr != segno * wal_segment_size)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("WAL file \"%s\" holds another segment", path),
				 errdetail("It begins at %X/%X.", LSN_FORMAT_ARGS(header.std.xlp_pageaddr))));
}

/* -1 if there is no such file */
static int
open_if_exists(const char *path)
{
	int fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);

	if (fd < 0 && errno != ENOENT)
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not open file \"%s\": %m", path)));
	return fd;
}

/* -1 if the folder does not have it.  "history" is NIL for pg_wal. */
static int
open_in_folder(const char *folder, XLogSegNo segno, TimeLineID tli, List *history, char *path)
{
	char name[MAXFNAMELEN];
	Listing listing;
	int fd;

	XLogFileName(name, tli, segno, wal_segment_size);
	join_path_components(path, folder, name);
	fd = open_if_exists(path);
	if (fd >= 0)
		return fd;

	listing = list_folder(folder, segno, tli, history);
	if (listing.stand_in[0] != '\0')
	{
		strlcpy(path, listing.stand_in, MAXPGPATH);
		return open_if_exists(path);
	}
	if (history && listing.packed[0] != '\0')
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("WAL file \"%s\" is compressed, or is still being copied", listing.packed),
				 errhint(DECOMPRESS_HINT)));
	return -1;
}

/*
 * A checkpoint can rename a file that we have open, after which it is overwritten.
 * Ask this after a read.  A file that was copied back counts as removed, but keeps its name.
 */
bool
segment_was_recycled(XLogSegNo segno, int fd, const char *path)
{
	struct stat opened;
	struct stat named;

	return segno <= XLogGetLastRemovedSegno() && fstat(fd, &opened) == 0 &&
		   (stat(path, &named) < 0 ? errno == ENOENT : named.st_ino != opened.st_ino);
}

/* Returns a transient file, so that an error closes it, and sets "path". */
int
segment_open(XLogSegNo segno, TimeLineID tli, List *history, char *path)
{
	int fd = open_in_folder(XLOGDIR, segno, tli, NIL, path);

	if (fd < 0 && archive_directory[0] != '\0')
		fd = open_in_folder(archive_directory, segno, tli, history, path);
	if (fd < 0)
		segment_report_removed(segno, tli);

	check_file(fd, path, segno);
	return fd;
}

void
segment_init(void)
{
	DefineCustomStringVariable("remote_wal.archive_directory",
							   "Sets where the WAL readers look for a segment that is not in pg_wal.",
							   NULL, &archive_directory, "", PGC_SUSET, GUC_SUPERUSER_ONLY,
							   NULL, NULL, NULL);
}
