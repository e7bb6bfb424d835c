/*-------------------------------------------------------------------------
 *
 * check.h
 *	  The property that the codec's tests share.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_CODEC_CHECK_H
#define REMOTE_WAL_CODEC_CHECK_H

#include "wal/record_kind.h"

extern uint8 check_round_trip(FullTransactionId top_xid, TransactionId record_xid,
							  const SidecarRun *runs, int nruns);
extern uint8 check_command_round_trip(const CommandRecord *command);
extern uint8 check_user_round_trip(const UserRecord *user, TransactionId record_xid);
extern uint8 check_file_round_trip(const FileRecord *file);

#endif
