/*-------------------------------------------------------------------------
 *
 * overwrite.h
 *	  Writing to the server's read-only data.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_OVERWRITE_H
#define REMOTE_WAL_COMMON_OVERWRITE_H

#include "fmgr.h"

extern const char *overwrite_constant(const void *target, const void *source, Size size);
extern bool overwrite_builtin(Oid funcid, PGFunction wrapper, PGFunction *next);

#endif
