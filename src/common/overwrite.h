/*-------------------------------------------------------------------------
 *
 * overwrite.h
 *	  Writing to the server's read-only data.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_OVERWRITE_H
#define REMOTE_WAL_COMMON_OVERWRITE_H

extern const char *overwrite_constant(const void *target, const void *source, Size size);

#endif
