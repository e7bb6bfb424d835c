/*-------------------------------------------------------------------------
 *
 * segment.c
 *	  Finding the file that holds a WAL segment.
 *
 * The file is in pg_wal or in remote_wal.archive_directory.  People put files into both,
 * so each file is checked before it is read.
 *
 * We take no lock that holds WAL back, so a checkpoint can remove or recycle a file at any
 * time.  Callers ask segment_was_recycled() after each read.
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
#include "common/string.h"
#include "storage/fd.h"
#include "utils/guc.h"

#include "inspect/segment.h"

#define DECOMPRESS_HINT "The readers need the segments as the server wrote them."
#define REMOVED_HINT                                                                               \
	"Hold WAL with a replication slot or \"wal_keep_size\", or set \"remote_wal.archive_directory\"."
#define LAYOUT_HINT                                                                                \
	"Restore the segments into one directory, under the names that the server gave them, and set \"remote_wal.archive_directory\" to it."

/* pgBackRest and barman name a subfolder after this much of its segments' names. */
#define SUBFOLDER_NAME_LEN 16

static char *archive_directory;

/* What a folder has, when it lacks a segment's file under the expected name */
typedef struct Listing
{
	XLogSegNo first_after;	  /* the next segment that the folder has, or 0 */
	char stand_in[MAXPGPATH]; /* another file with the wanted WAL, or empty */
	char suffixed[MAXPGPATH]; /* a file that would do but for its suffix, or empty */
	char other[MAXPGPATH];	  /* the name of an entry that is no segment, or empty */
	bool has_segments;		  /* is any file named as the server names segments? */
	bool has_subfolder;		  /* is any entry named as the wanted segment's subfolder would be? */
} Listing;

/*
 * Search a folder for a file that can stand in for the wanted segment, and collect what
 * an error message needs if there is none.  "history" is NIL for pg_wal.
 *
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
		const char *found = entry->d_name;
		bool plain = IsXLogFileName(found) || IsPartialXLogFileName(found);
		XLogSegNo segno;
		TimeLineID tli;

		if (plain)
			listing.has_segments = true;
		else if (strlen(found) == SUBFOLDER_NAME_LEN &&
				 strncmp(found, name, SUBFOLDER_NAME_LEN) == 0)
			listing.has_subfolder = true;
		else if (found[0] != '.')
			strlcpy(listing.other, found, MAXPGPATH);

		if (strspn(found, "0123456789ABCDEF") < XLOG_FNAME_LEN || strstr(found, ".backup"))
			continue;
		XLogFromFileName(found, &tli, &segno, wal_segment_size);
		if (history && !tliInHistory(tli, history))
			continue;

		if (plain && segno > wanted && (listing.first_after == 0 || segno < listing.first_after))
			listing.first_after = segno;
		if (segno != wanted || tli < wanted_tli)
			continue;
		if (!plain)
			join_path_components(listing.suffixed, folder, found);
		else if (stand_in_tli == 0 || tli < stand_in_tli)
		{
			stand_in_tli = tli;
			join_path_components(listing.stand_in, folder, found);
		}
	}
	FreeDir(dir);
	return listing;
}

/*
 * Raise the error for a segment that is gone.  Without an archive, the error names the
 * oldest LSN that can still be read.
 */
void
segment_report_removed(XLogSegNo segno, TimeLineID tli)
{
	XLogSegNo oldest = list_folder(XLOGDIR, segno, tli, NIL).first_after;
	XLogSegNo last_removed = XLogGetLastRemovedSegno();
	XLogRecPtr lsn = (XLogRecPtr) segno * wal_segment_size;
	char name[MAXFNAMELEN];

	/*
	 * A checkpoint may be removing old segments now, so do not name one that is about to
	 * go.
	 */
	oldest = Max(oldest, Max(last_removed, segno) + 1);
	XLogFileName(name, tli, segno, wal_segment_size);

	if (archive_directory[0] != '\0')
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FILE),
						errmsg("WAL at %X/%X has already been removed", LSN_FORMAT_ARGS(lsn)),
						errdetail("File \"%s\" is neither in \"%s\" nor in \"%s\".", name, XLOGDIR,
								  archive_directory),
						errhint(REMOVED_HINT)));
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FILE),
					errmsg("WAL at %X/%X has already been removed", LSN_FORMAT_ARGS(lsn)),
					errdetail("The oldest LSN that can be read is %X/%X.",
							  LSN_FORMAT_ARGS((XLogRecPtr) oldest * wal_segment_size)),
					errhint(REMOVED_HINT)));
}

/* Does the file's name say that it is compressed? */
static bool
has_compression_suffix(const char *path)
{
	static const char *const suffixes[] = {".br",  ".bz2", ".gz",  ".lz4", ".lzma",
										   ".lzo", ".xz",  ".zip", ".zst"};

	for (size_t i = 0; i < lengthof(suffixes); i++)
	{
		if (pg_str_endswith(path, suffixes[i]))
			return true;
	}
	return false;
}

/*
 * The archive has no usable file for a segment.  Raise an error if its listing suggests
 * that the segment is there in a form that we do not read, rather than gone.
 */
static void
check_archive_layout(const Listing *listing, XLogSegNo segno, TimeLineID tli)
{
	char name[MAXFNAMELEN];

	XLogFileName(name, tli, segno, wal_segment_size);
	if (has_compression_suffix(listing->suffixed))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("WAL file \"%s\" is compressed", listing->suffixed),
						errhint(DECOMPRESS_HINT)));
	if (listing->suffixed[0] != '\0')
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("WAL file \"%s\" has a suffix after the segment's name", listing->suffixed),
				 errdetail("An archiver may have added a checksum, or may still be copying the file."),
				 errhint(LAYOUT_HINT)));
	if (listing->has_subfolder)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_FILE),
				 errmsg("could not find WAL file \"%s\" directly in directory \"%s\"", name,
						archive_directory),
				 errdetail("It may be in subdirectory \"%.*s\", but subdirectories are not searched.",
						   SUBFOLDER_NAME_LEN, name),
				 errhint(LAYOUT_HINT)));
	if (!listing->has_segments && listing->other[0] != '\0')
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_FILE),
				 errmsg("could not find WAL file \"%s\" directly in directory \"%s\"", name,
						archive_directory),
				 errdetail("The directory has entries such as \"%s\", but none is named as a segment, and subdirectories are not searched.",
						   listing->other),
				 errhint(LAYOUT_HINT)));
}

/* Raise an error unless the open file is the whole of this cluster's segment. */
static void
check_file(int fd, const char *path, XLogSegNo segno)
{
	XLogLongPageHeaderData header;
	ssize_t got = pread(fd, &header, sizeof(header), 0);
	struct stat file;

	if (got < 0 || fstat(fd, &file) < 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not read file \"%s\": %m", path)));

	if (got == sizeof(header) && header.std.xlp_magic != XLOG_PAGE_MAGIC)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("WAL file \"%s\" is compressed, or is not WAL of this PostgreSQL version",
						path),
				 errhint(DECOMPRESS_HINT)));
	if (got == sizeof(header) && header.xlp_sysid != GetSystemIdentifier())
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("WAL file \"%s\" is from another cluster", path),
						errdetail("Its system identifier is %llu, and this cluster's is %llu.",
								  (unsigned long long) header.xlp_sysid,
								  (unsigned long long) GetSystemIdentifier())));
	if (got < (ssize_t) sizeof(header) || file.st_size < wal_segment_size)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED), errmsg("WAL file \"%s\" is truncated", path),
				 errdetail("It has %lld of %d bytes.", (long long) file.st_size,
						   wal_segment_size)));
	if (header.std.xlp_pageaddr != segno * wal_segment_size)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("WAL file \"%s\" holds another segment", path),
				 errdetail("It begins at %X/%X.", LSN_FORMAT_ARGS(header.std.xlp_pageaddr))));
}

/* Open a file for reading, or return -1 if it does not exist.  Other failures are errors. */
static int
open_if_exists(const char *path)
{
	int fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);

	if (fd < 0 && errno != ENOENT)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path)));
	return fd;
}

/* Open one timeline's file of a segment and set "path", or return -1 if it is not there. */
static int
open_by_name(const char *folder, XLogSegNo segno, TimeLineID tli, char *path)
{
	char name[MAXFNAMELEN];

	XLogFileName(name, tli, segno, wal_segment_size);
	join_path_components(path, folder, name);
	return open_if_exists(path);
}

/* Like open_by_name(), but also accept a stand-in.  "history" is NIL for pg_wal. */
static int
open_in_folder(const char *folder, XLogSegNo segno, TimeLineID tli, List *history, char *path)
{
	int fd = open_by_name(folder, segno, tli, path);
	Listing listing;

	if (fd >= 0)
		return fd;

	listing = list_folder(folder, segno, tli, history);
	if (listing.stand_in[0] != '\0')
	{
		strlcpy(path, listing.stand_in, MAXPGPATH);
		return open_if_exists(path);
	}
	if (history)
		check_archive_layout(&listing, segno, tli);
	return -1;
}

/* Does pg_wal have this timeline's file of the segment? */
bool
segment_is_in_pg_wal(XLogSegNo segno, TimeLineID tli)
{
	char path[MAXPGPATH];

	XLogFilePath(path, tli, segno, wal_segment_size);
	return access(path, F_OK) == 0;
}

/*
 * Was this open file removed or recycled?  A checkpoint can rename a file that we have
 * open, after which the server overwrites it.  So call this after a read, and discard the
 * data if it returns true.
 *
 * The server's last removed segment is not proof by itself, because someone may have
 * copied an old segment back.  Such a file is sound as long as it still has its name.
 */
bool
segment_was_recycled(const SegmentFile *file, int fd)
{
	struct stat opened;
	struct stat named;

	if (file->segno > XLogGetLastRemovedSegno() || fstat(fd, &opened) != 0)
		return false;
	if (stat(file->path, &named) < 0)
		return errno == ENOENT;
	return named.st_ino != opened.st_ino;
}

/* Look for a segment in each place in turn.  Open it and set "path", or return -1. */
static int
search(const SegmentRequest *request, char *path)
{
	bool has_archive = archive_directory[0] != '\0';
	int fd = open_by_name(XLOGDIR, request->segno, request->best_tli, path);

	if (fd < 0 && has_archive && request->best_tli != request->oldest_tli)
		fd = open_by_name(archive_directory, request->segno, request->best_tli, path);
	if (fd < 0)
		fd = open_in_folder(XLOGDIR, request->segno, request->oldest_tli, NIL, path);
	if (fd < 0 && has_archive)
		fd = open_in_folder(archive_directory, request->segno, request->oldest_tli,
							request->history, path);
	return fd;
}

/*
 * Open a segment as a transient file, which an error closes.  "file" remembers where it
 * was found, so that opening it again needs no search while it stays there.
 */
int
segment_open(const SegmentRequest *request, SegmentFile *file)
{
	int fd = file->segno == request->segno ? open_if_exists(file->path) : -1;

	if (fd >= 0)
		return fd;

	fd = search(request, file->path);
	if (fd < 0)
		segment_report_removed(request->segno, request->oldest_tli);
	check_file(fd, file->path, request->segno);
	file->segno = request->segno;
	return fd;
}

/* Define remote_wal.archive_directory. */
void
segment_init(void)
{
	DefineCustomStringVariable("remote_wal.archive_directory",
							   "Sets where the WAL readers look for a segment that is not in pg_wal.",
							   NULL, &archive_directory, "", PGC_SUSET, GUC_SUPERUSER_ONLY, NULL,
							   NULL, NULL);
}
