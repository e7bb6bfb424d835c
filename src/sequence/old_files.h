/*-------------------------------------------------------------------------
 *
 * old_files.h
 *	  The sequence files that this transaction has replaced or dropped.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_OLD_FILES_H
#define REMOTE_WAL_SEQUENCE_OLD_FILES_H

#include "access/xlogdefs.h"

extern bool old_files_exist(void);
extern XLogRecPtr old_files_log_positions(void);

#endif
