/*-------------------------------------------------------------------------
 *
 * insert_lsn.h
 *	  Where the WAL ends.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_INSERT_LSN_H
#define REMOTE_WAL_COMMON_INSERT_LSN_H

#include "access/xlog.h"
#include "access/xlog_internal.h"

/*
 * Return the LSN at which the last inserted record ends.  Unlike the result of
 * GetXLogInsertRecPtr(), this LSN can always be flushed and waited for.
 */
static inline XLogRecPtr
inserted_upto(void)
{
	XLogRecPtr next = GetXLogInsertRecPtr();

	/*
	 * If the next record will be the first on its page, its address is after the page's
	 * header.  That header cannot be flushed yet, so step back over it.
	 */
	if (XLogSegmentOffset(next, wal_segment_size) == SizeOfXLogLongPHD)
		return next - SizeOfXLogLongPHD;
	if (next % XLOG_BLCKSZ == SizeOfXLogShortPHD)
		return next - SizeOfXLogShortPHD;
	return next;
}

#endif
