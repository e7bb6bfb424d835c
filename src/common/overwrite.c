/*-------------------------------------------------------------------------
 *
 * overwrite.c
 *	  Writing over one of the server's constants.
 *
 * Where the server has no hook, we put functions of our own among the heap's callbacks and into
 * the table of built-in functions.  Both are constants, which the linker may have put in
 * read-only memory.  We make their pages writable, change them, and give the pages their old
 * protection back.  This runs in the postmaster before there are other processes, so it needs
 * no locking.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/string.h"
#include "lib/stringinfo.h"
#include "storage/fd.h"
#include "utils/fmgrtab.h"

#include "common/overwrite.h"

#define MAPS_FILE "/proc/self/maps"

/*
 * Return the protection of the memory mapping that holds all of [start, end), or -1 if there is
 * none.
 *
 * We cannot assume that the mapping is read-only.  Depending on how the server was linked, its
 * constants share their pages with nothing, with its variables or with its code.
 */
static int
protection_of(FILE *maps, uintptr_t start, uintptr_t end)
{
	StringInfoData line;
	int protection = -1;

	initStringInfo(&line);
	while (protection < 0 && pg_get_line_buf(maps, &line))
	{
		uintptr_t low;
		uintptr_t high;
		char mode[4];

		if (sscanf(line.data, "%" SCNxPTR "-%" SCNxPTR " %3s", &low, &high, mode) == 3 &&
			low <= start && end <= high)
			protection = (mode[0] == 'r' ? PROT_READ : 0) | (mode[1] == 'w' ? PROT_WRITE : 0) |
						 (mode[2] == 'x' ? PROT_EXEC : 0);
	}
	pfree(line.data);
	return protection;
}

/*
 * Copy over a constant, and leave its pages protected as they were.  Returns
 * NULL, or why the platform refused, in which case nothing has changed.
 */
const char *
overwrite_constant(const void *target, const void *source, Size size)
{
	char *start = unconstify(void *, target);
	Size skew = (uintptr_t) start % sysconf(_SC_PAGESIZE);
	FILE *maps = AllocateFile(MAPS_FILE, "r");
	int protection;

	if (maps == NULL)
		return psprintf("could not open file \"%s\": %m", MAPS_FILE);
	protection = protection_of(maps, (uintptr_t) start, (uintptr_t) start + size);
	FreeFile(maps);
	if (protection < 0)
		return "no single memory mapping holds them";

	if (mprotect(start - skew, skew + size, protection | PROT_WRITE) != 0)
		return psprintf("mprotect() failed: %m");
	memcpy(start, source, size);
	if (mprotect(start - skew, skew + size, protection) != 0)
		ereport(FATAL,
				(errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not restore memory protection: %m")));
	return NULL;
}

/*
 * Put a wrapper into the table of built-in functions, and save the function that was there
 * in *next.  Return false if the platform refuses.
 */
bool
overwrite_builtin(Oid funcid, PGFunction wrapper, PGFunction *next)
{
	const FmgrBuiltin *entry = &fmgr_builtins[fmgr_builtin_oid_index[funcid]];

	Assert(entry->foid == funcid);
	*next = entry->func;
	return overwrite_constant(&entry->func, &wrapper, sizeof(wrapper)) == NULL;
}
