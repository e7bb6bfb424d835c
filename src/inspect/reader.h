/*-------------------------------------------------------------------------
 *
 * reader.h
 *	  From a range of LSNs to the records that lie wholly inside it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_INSPECT_READER_H
#define REMOTE_WAL_INSPECT_READER_H

#include "access/xlogreader.h"
#include "fmgr.h"

typedef struct Reader Reader;

extern Reader *reader_begin(XLogRecPtr start, XLogRecPtr end);
extern Reader *reader_begin_call(FunctionCallInfo fcinfo);
extern XLogReaderState *reader_next(Reader *reader);
extern void reader_end(Reader *reader);

extern Reader *reader_begin_search(void);
extern void reader_seek(Reader *reader, XLogRecPtr start);
extern XLogRecPtr reader_end_lsn(const Reader *reader);
extern bool reader_is_at_gap(const Reader *reader);
extern void reader_report_gap(const Reader *reader);

#endif
