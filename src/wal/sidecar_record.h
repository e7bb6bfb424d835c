/*-------------------------------------------------------------------------
 *
 * sidecar_record.h
 *	  The sidecar record: resource manager id, opcodes and layout.
 *
 * docs/wal-format.md is the specification.  A released layout never changes; a new one takes a new
 * opcode.
 *
 * A record names heap blocks, from block 0 on, and each block's payload is registered as that
 * block's data.  Main data would need two more bytes of header, and alignment would then take the
 * smallest sidecar from 48 bytes to 56.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_SIDECAR_RECORD_H
#define REMOTE_WAL_WAL_SIDECAR_RECORD_H

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xlogreader.h"

#include "wal/payload.h"

#ifndef REMOTE_WAL_RMGR_ID
#define REMOTE_WAL_RMGR_ID 231
#endif

/* What was done to a tuple.  These numbers are stored in the WAL. */
typedef enum SidecarOp
{
	SIDECAR_INSERT = 0,
	SIDECAR_UPDATE_OLD = 1,
	SIDECAR_UPDATE_NEW = 2,
	SIDECAR_DELETE = 3,
	SIDECAR_LOCK = 4,
} SidecarOp;

#define SIDECAR_OPS (SIDECAR_LOCK + 1)

/* The short forms for one tuple, in one word: offset (9 bits), t_cid (15), XID epoch (8) */
#define XLOG_SIDECAR_INSERT 0x00
#define XLOG_SIDECAR_UPDATE_OLD 0x10
#define XLOG_SIDECAR_UPDATE_NEW 0x20
#define XLOG_SIDECAR_DELETE 0x30
#define XLOG_SIDECAR_LOCK 0x40
/* The short form for an update within a page: old offset (9), new (9), t_cid (6), epoch (8) */
#define XLOG_SIDECAR_UPDATE 0x50
/* The long form: the transaction, then any runs of tuples, in variable-length numbers */
#define XLOG_SIDECAR_RUNS 0x60
/*
 * The only opcode with several blocks.  Each block's data is one of the opcodes above,
 * then that opcode's payload.
 */
#define XLOG_SIDECAR_PAGES 0x70
/* record_kind.h lists the other opcodes. */

#define SIDECAR_MAX_PAGES 32

/*
 * A run: tuples at consecutive offsets that have all else in common.  command_id is the command
 * that changed them.  t_cid is what their headers held when the sidecar was written, which can
 * differ: it may be a combo id, or come from a later change.
 */
typedef struct SidecarRun
{
	uint32 subxact;		  /* the changing XID less the top-level XID */
	CommandId command_id; /* InvalidCommandId for a lock */
	CommandId t_cid;
	OffsetNumber offset;
	uint16 count;
	uint8 op;
	bool combo;
} SidecarRun;

/* The most bytes in the long form: two numbers, then a tag and five numbers for each run */
#define SidecarMaxPayload(nruns) (10 + 20 * (nruns))

/* The state of decoding one block's payload */
typedef struct SidecarDecoder
{
	FullTransactionId top_xid;
	Payload payload;

	/* private */
	SidecarRun previous;
	SidecarRun ready[2]; /* a short form's runs, last first */
	int nready;
} SidecarDecoder;

extern int sidecar_encode(FullTransactionId top_xid, TransactionId record_xid,
						  const SidecarRun *runs, int nruns, uint8 *payload, uint8 *opcode);
extern void sidecar_decode_begin(SidecarDecoder *decoder, uint8 opcode, TransactionId record_xid,
								 const uint8 *payload, Size length);
extern void sidecar_decode_block(SidecarDecoder *decoder, XLogReaderState *record, int block_id);
extern bool sidecar_decode_next(SidecarDecoder *decoder, SidecarRun *run);
extern const char *sidecar_op_name(SidecarOp op);

/*
 * Return how many blocks of a sidecar to decode.  A record without blocks counts as having
 * one, so that the decoder is called and refuses it.
 */
static inline int
sidecar_block_count(const XLogReaderState *record)
{
	return Max(XLogRecMaxBlockId(record), 0) + 1;
}

/* Return the full XID of the transaction or subtransaction that changed a run's tuples. */
static inline FullTransactionId
sidecar_run_xid(const SidecarDecoder *decoder, const SidecarRun *run)
{
	return FullTransactionIdFromU64(U64FromFullTransactionId(decoder->top_xid) + run->subxact);
}

#endif
