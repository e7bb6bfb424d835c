/*-------------------------------------------------------------------------
 *
 * segment.c
 *	  Finding the file that holds a WAL segment.
 *
 * The file is in pg_wal or in remote_wal.archive_directory, or remote_wal.restore_command
 * fetches it.  People supply files in all three ways, so each is checked before it is read.
 *
 * We take no lock that holds WAL back, so a checkpoint can remove or recycle a file at any
 * time.  segment_close() tells the caller whether that has spoiled a read.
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

#include "inspect/restore.h"
#include "inspect/segment.h"

#define DECOMPRESS_HINT                                                                            \
	"The readers need the segments as the server wrote them. \"remote_wal.restore_command\" can decompress them."
#define REMOVED_HINT                                                                               \
	"Hold WAL with a replication slot or \"wal_keep_size\", or set \"remote_wal.archive_directory\" or \"remote_wal.restore_command\"."
#define LAYOUT_HINT                                                                                \
	"Set \"remote_wal.restore_command\". Or restore the segments into one directory, under the names that the server gave them, and set \"remote_wal.archive_directory\" to it."

/* pgBackRest and barman name a subfolder after this much of its segments' names. */
#define SUBFOLDER_NAME_LEN 16

static char *archive_directory;

/* A segment's file.  All zeroes means none. */
typedef struct SegmentFile
{
	XLogSegNo segno;
	char path[MAXPGPATH]; /* only the name, if the file was fetched */
	int fd;				  /* set only if the file was fetched */
} SegmentFile;

/*
 * We keep two fetched files, because the server's WAL reader reads a range's first record
 * twice, and that record can span segments.
 */
struct SegmentFinder
{
	SegmentFile found;			   /* the last file found in a folder */
	SegmentFile fetched[2];		   /* the last files fetched */
	const SegmentFile *opened;	   /* which of those was opened last */
	int exit_status;			   /* of the last restore command */
	MemoryContextCallback cleanup; /* closes the fetched files */
};

/* What list_folder() saw in a folder that lacks a segment's file under the expected name */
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
 * Search a folder for a file that can stand in for the wanted segment, and collect what an
 * error message needs if there is none.  "history" is NIL for pg_wal.
 *
 * The segment in which a timeline ends need not exist under its own name.  A promotion renames
 * it to *.partial, and recovery from an archive fetches only the next timeline's copy.  Both
 * begin with the same WAL.
 *
 * An archive can also hold timelines that branched off ours, so there we go by "history".
 * pg_wal needs no such check, since a later timeline there is that of a promotion during the
 * scan.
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
 * Call this when the archive has no usable file for a segment.  Raise an error if the listing
 * suggests that the segment is there in a form that we do not read, rather than gone.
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

/* Raise the error for a segment that segment_open() has just failed to find. */
void
segment_report_missing(const SegmentFinder *finder, const SegmentRequest *request)
{
	char name[MAXFNAMELEN];

	XLogFileName(name, request->oldest_tli, request->segno, wal_segment_size);
	if (restore_is_set())
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FILE),
						errmsg("could not find or restore WAL file \"%s\"", name),
						errdetail("\"remote_wal.restore_command\" exited with status %d.",
								  finder->exit_status),
						errhint("The command's own messages are in the server's log.")));
	if (archive_directory[0] != '\0')
	{
		Listing listing =
			list_folder(archive_directory, request->segno, request->oldest_tli, request->history);

		check_archive_layout(&listing, request->segno, request->oldest_tli);
	}
	segment_report_removed(request->segno, request->oldest_tli);
}

/*
 * Raise an error unless the open file is the whole of this cluster's segment.  Return the
 * timeline of its first page.
 */
static TimeLineID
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
	return header.std.xlp_tli;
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

/*
 * Like open_by_name(), but also accept a file that list_folder() finds with the same WAL.
 * "history" is NIL for pg_wal.
 */
static int
open_in_folder(const char *folder, XLogSegNo segno, TimeLineID tli, List *history, char *path)
{
	int fd = open_by_name(folder, segno, tli, path);
	Listing listing;

	if (fd >= 0)
		return fd;

	listing = list_folder(folder, segno, tli, history);
	if (listing.stand_in[0] == '\0')
		return -1;
	strlcpy(path, listing.stand_in, MAXPGPATH);
	return open_if_exists(path);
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
static bool
was_recycled(const SegmentFile *file, int fd)
{
	struct stat opened;
	struct stat named;

	if (file->segno > XLogGetLastRemovedSegno() || fstat(fd, &opened) != 0)
		return false;
	if (stat(file->path, &named) < 0)
		return errno == ENOENT;
	return named.st_ino != opened.st_ino;
}

/*
 * Look for a segment in pg_wal and then in the archive directory, first under the request's
 * best timeline and then under any other that will do.  Open it and set "path", or return -1.
 */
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

/* Say where a file came from, in an error about it. */
static void
fetched_file_context(void *name)
{
	errcontext("WAL file \"%s\" as delivered by \"remote_wal.restore_command\"", (char *) name);
}

/*
 * Check a fetched file.  Its name proves nothing, so we also make sure that it is not from a
 * timeline that branched off ours.  If the server has lost its history file, "history" may not
 * reach back to the first page, so we accept a timeline that is older than all of those in it.
 */
static void
check_fetched_file(SegmentFile *file, List *history)
{
	ErrorContextCallback context = {.previous = error_context_stack,
									.callback = fetched_file_context,
									.arg = file->path};
	TimeLineID expected = tliOfPointInHistory(file->segno * wal_segment_size, history);
	TimeLineID tli;

	error_context_stack = &context;
	tli = check_file(file->fd, file->path, file->segno);
	if (tli != expected && tli >= ((TimeLineHistoryEntry *) llast(history))->tli)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("WAL file \"%s\" is from another timeline", file->path),
						errdetail("It begins on timeline %u, where this server's history has %u.",
								  tli, expected)));
	error_context_stack = context.previous;
}

/* Run the restore command for one of a segment's names.  Fill in "file" if it delivers. */
static bool
fetch_by_name(SegmentFinder *finder, SegmentFile *file, XLogSegNo segno, TimeLineID tli,
			  const char *suffix)
{
	XLogFileName(file->path, tli, segno, wal_segment_size);
	strlcat(file->path, suffix, MAXPGPATH);
	file->fd = restore_open(file->path, &finder->exit_status);
	if (file->fd >= 0)
		file->segno = segno;
	return file->fd >= 0;
}

/*
 * Fetch a segment into "file", or return false.  A segment in which timelines end can be
 * under the name of each, and a promotion archives the old timeline's file as *.partial.
 * The newest name comes first, since its file is the one that is sure to be complete.
 */
static bool
fetch(SegmentFinder *finder, SegmentFile *file, const SegmentRequest *request)
{
	ListCell *cell;

	if (fetch_by_name(finder, file, request->segno, request->best_tli, ""))
		return true;
	foreach(cell, request->history)
	{
		TimeLineID tli = ((TimeLineHistoryEntry *) lfirst(cell))->tli;

		if (tli >= request->oldest_tli && tli < request->best_tli &&
			(fetch_by_name(finder, file, request->segno, tli, "") ||
			 fetch_by_name(finder, file, request->segno, tli, ".partial")))
			return true;
	}
	return false;
}

/* Close a fetched file, if there is one. */
static void
discard(SegmentFile *file)
{
	if (file->segno != 0)
		restore_close(file->fd);
	file->segno = 0;
}

/* Close a finder's fetched files, as its memory is freed. */
static void
discard_all(void *arg)
{
	SegmentFinder *finder = arg;

	discard(&finder->fetched[0]);
	discard(&finder->fetched[1]);
}

/* Make a finder, which lasts as long as the current memory context. */
SegmentFinder *
segment_finder_create(void)
{
	SegmentFinder *finder = palloc0(sizeof(SegmentFinder));

	finder->opened = &finder->found;
	finder->cleanup.func = discard_all;
	finder->cleanup.arg = finder;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &finder->cleanup);
	return finder;
}

/*
 * Open a segment that is in a folder, or return -1.  "file" remembers the last path found, so
 * that we search for a segment and check it only once while it stays there.
 */
static int
open_found(SegmentFile *file, const SegmentRequest *request)
{
	int fd = file->segno == request->segno ? open_if_exists(file->path) : -1;

	if (fd >= 0)
		return fd;

	file->segno = 0;
	fd = search(request, file->path);
	if (fd >= 0)
	{
		check_file(fd, file->path, request->segno);
		file->segno = request->segno;
	}
	return fd;
}

/*
 * Open a segment, or return -1 if it is nowhere.  The caller gives the descriptor to
 * segment_close() before it opens another.  After an error there is nothing to clean up.
 */
int
segment_open(SegmentFinder *finder, const SegmentRequest *request)
{
	/* Neighbouring segments use different array entries, so a record that spans two keeps both. */
	SegmentFile *fetched = &finder->fetched[request->segno % lengthof(finder->fetched)];

	if (fetched->segno != request->segno)
	{
		int fd = open_found(&finder->found, request);

		finder->opened = &finder->found;
		if (fd >= 0 || !restore_is_set())
			return fd;

		discard(fetched);
		if (!fetch(finder, fetched, request))
			return -1;
		check_fetched_file(fetched, request->history);
	}
	finder->opened = fetched;
	return fetched->fd;
}

/* End a read.  Return false if the file was recycled, so that the data must be discarded. */
bool
segment_close(SegmentFinder *finder, int fd)
{
	bool recycled;

	if (finder->opened != &finder->found)
		return true;

	recycled = was_recycled(&finder->found, fd);
	CloseTransientFile(fd);
	return !recycled;
}

/* Return the path of the file that was opened last, for a message. */
const char *
segment_path(const SegmentFinder *finder)
{
	return finder->opened->path;
}

/* Do the readers have an archive, by either setting? */
bool
segment_has_archive(void)
{
	return archive_directory[0] != '\0' || restore_is_set();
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
