/*-------------------------------------------------------------------------
 *
 * flush.h
 *	  Flushing a record that nobody is waiting for yet.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_FLUSH_H
#define REMOTE_WAL_SEQUENCE_FLUSH_H

#include "access/xlogdefs.h"

extern void flush_init(void);
extern void flush_soon(XLogRecPtr lsn);
extern void flush_work(void);

#endif
