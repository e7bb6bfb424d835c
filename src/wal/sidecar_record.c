/*-------------------------------------------------------------------------
 *
 * sidecar_record.c
 *	  Encoding and decoding of sidecar records.
 *
 * docs/wal-format.md is the specification.  A payload describes runs of tuples on one page, in one
 * of two ways.  A short form packs the commonest cases, one tuple or an update within a page, into
 * a word of 32 bits.  The long form holds any runs, each as a tag byte and variable-length
 * numbers.
 *
 * This file uses no server state, takes no lock and raises no error, so that it links into a
 * fuzzer as it stands.  The decoder trusts nothing in its input.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "wal/sidecar_record.h"

/* The widths of the fields in a short form's word, and the word's size in bytes */
#define OFFSET_BITS 9
#define SINGLE_CID_BITS 15
#define UPDATE_CID_BITS 6
#define EPOCH_BITS 8
#define EPOCH_SHIFT (32 - EPOCH_BITS)
#define SHORT_PAYLOAD 4

#define FITS(value, bits) ((value) < (1U << (bits)))
#define FIELD(word, shift, bits) (((word) >> (shift)) & ((1U << (bits)) - 1))

/*
 * The tag, which is the first byte of a run in the long form.  Each TAG_HAS flag says that a field
 * is stored.  Its comment gives the field's value when it is not.
 */
#define TAG_OP_MASK 0x07
#define TAG_COMBO 0x08
#define TAG_HAS_COUNT 0x10		/* else 1 */
#define TAG_HAS_SUBXACT 0x20	/* else the previous run's */
#define TAG_HAS_COMMAND_ID 0x40 /* else the previous run's */
#define TAG_HAS_T_CID 0x80		/* else the command id */

/* Return the name that sidecars() and record descriptions give an operation. */
const char *
sidecar_op_name(SidecarOp op)
{
	static const char *const names[SIDECAR_OPS] = {
		[SIDECAR_INSERT] = "insert",
		[SIDECAR_UPDATE_OLD] = "update_old",
		[SIDECAR_UPDATE_NEW] = "update_new",
		[SIDECAR_DELETE] = "delete",
		[SIDECAR_LOCK] = "lock",
	};

	return names[op];
}

/* Can a short form hold this run, if it has cid_bits bits for the command id? */
static bool
fits_short(const SidecarRun *run, int cid_bits)
{
	return run->count == 1 && run->subxact == 0 && !run->combo && FITS(run->offset, OFFSET_BITS) &&
		   FITS(run->t_cid, cid_bits) && (run->op == SIDECAR_LOCK || run->command_id == run->t_cid);
}

/*
 * If a short form can hold these runs, set its opcode and all of its word but the epoch,
 * and return true.
 */
static bool
encode_short(const SidecarRun *runs, int nruns, uint32 *word, uint8 *opcode)
{
	if (nruns == 1 && fits_short(&runs[0], SINGLE_CID_BITS))
	{
		*opcode = runs[0].op << 4;
		*word = runs[0].offset | runs[0].t_cid << OFFSET_BITS;
		return true;
	}
	if (nruns == 2 && runs[0].op == SIDECAR_UPDATE_OLD && fits_short(&runs[0], UPDATE_CID_BITS) &&
		runs[1].op == SIDECAR_UPDATE_NEW && fits_short(&runs[1], UPDATE_CID_BITS) &&
		runs[0].t_cid == runs[1].t_cid)
	{
		*opcode = XLOG_SIDECAR_UPDATE;
		*word = runs[0].offset | runs[1].offset << OFFSET_BITS | runs[0].t_cid << (2 * OFFSET_BITS);
		return true;
	}
	return false;
}

/*
 * Write one run of the long form, and return the address after it. *previous holds the
 * subtransaction and command id that a run may leave out, and is updated for the next run.
 */
static uint8 *
put_run(uint8 *out, const SidecarRun *run, SidecarRun *previous)
{
	uint8 *tag = out++;

	*tag = run->op | (run->combo ? TAG_COMBO : 0);
	out = put_number(out, run->offset);
	if (run->count != 1)
	{
		*tag |= TAG_HAS_COUNT;
		out = put_number(out, run->count);
	}
	if (run->subxact != previous->subxact)
	{
		*tag |= TAG_HAS_SUBXACT;
		previous->subxact = run->subxact;
		out = put_number(out, run->subxact);
	}
	if (run->op != SIDECAR_LOCK && run->command_id != previous->command_id)
	{
		*tag |= TAG_HAS_COMMAND_ID;
		previous->command_id = run->command_id;
		out = put_number(out, run->command_id);
	}
	if (run->t_cid != previous->command_id)
	{
		*tag |= TAG_HAS_T_CID;
		out = put_number(out, run->t_cid);
	}
	return out;
}

/*
 * Encode one or more runs in the smallest form that holds them, and return the
 * length.  record_xid is what the record's header will carry.  The payload needs
 * room for SidecarMaxPayload(nruns) bytes.
 */
int
sidecar_encode(FullTransactionId top_xid, TransactionId record_xid, const SidecarRun *runs,
			   int nruns, uint8 *payload, uint8 *opcode)
{
	uint32 epoch = EpochFromFullTransactionId(top_xid);
	uint32 distance = record_xid - XidFromFullTransactionId(top_xid);
	SidecarRun previous = {0};
	uint8 *out = payload;
	uint32 word;

	if (distance == 0 && FITS(epoch, EPOCH_BITS) && encode_short(runs, nruns, &word, opcode))
	{
		put_bytes(payload, word | epoch << EPOCH_SHIFT, SHORT_PAYLOAD);
		return SHORT_PAYLOAD;
	}

	*opcode = XLOG_SIDECAR_RUNS;
	out = put_number(out, epoch);
	out = put_number(out, distance);
	for (int i = 0; i < nruns; i++)
		out = put_run(out, &runs[i], &previous);
	return (int) (out - payload);
}

/* Store a run's offsets, and reject the payload if no heap page could have them. */
static void
set_offsets(SidecarDecoder *decoder, SidecarRun *run, uint32 offset, uint32 count)
{
	if (offset < FirstOffsetNumber || count < 1 ||
		(uint64) offset + count - 1 > (uint64) MaxHeapTuplesPerPage)
		payload_reject(&decoder->payload, "a tuple offset is out of range");
	run->offset = (OffsetNumber) offset;
	run->count = (uint16) count;
}

/* Queue a run of one tuple for sidecar_decode_next(), which returns the last queued first. */
static void
push_short_run(SidecarDecoder *decoder, SidecarOp op, uint32 offset, CommandId cid)
{
	SidecarRun *run = &decoder->ready[decoder->nready++];

	run->op = op;
	run->t_cid = cid;
	run->command_id = op == SIDECAR_LOCK ? InvalidCommandId : cid;
	set_offsets(decoder, run, offset, 1);
}

/* Decode a short form, queue its one or two runs, and return its epoch. */
static uint32
decode_short(SidecarDecoder *decoder, uint8 opcode)
{
	uint32 word;

	if (decoder->payload.end - decoder->payload.next != SHORT_PAYLOAD)
	{
		payload_reject(&decoder->payload, "a short form's payload is not 4 bytes long");
		return 0;
	}
	word = (uint32) get_bytes(&decoder->payload, SHORT_PAYLOAD);

	if (opcode == XLOG_SIDECAR_UPDATE)
	{
		CommandId cid = FIELD(word, 2 * OFFSET_BITS, UPDATE_CID_BITS);

		push_short_run(decoder, SIDECAR_UPDATE_NEW, FIELD(word, OFFSET_BITS, OFFSET_BITS), cid);
		push_short_run(decoder, SIDECAR_UPDATE_OLD, FIELD(word, 0, OFFSET_BITS), cid);
	}
	else
		push_short_run(decoder, opcode >> 4, FIELD(word, 0, OFFSET_BITS),
					   FIELD(word, OFFSET_BITS, SINGLE_CID_BITS));
	return word >> EPOCH_SHIFT;
}

/*
 * Start to decode one block's payload.  The caller then calls sidecar_decode_next() until
 * it returns false, and must check decoder->payload.error afterwards.
 */
void
sidecar_decode_begin(SidecarDecoder *decoder, uint8 opcode, TransactionId record_xid,
					 const uint8 *payload, Size length)
{
	TransactionId top_xid = record_xid;
	uint32 epoch = 0;

	*decoder = (SidecarDecoder){.payload = {payload, payload + length}};

	/* In a record of several pages, each block's data begins with an opcode of its own. */
	if (opcode == XLOG_SIDECAR_PAGES && length > 0)
		opcode = *decoder->payload.next++;

	if (opcode == XLOG_SIDECAR_RUNS)
	{
		epoch = get_number(&decoder->payload);
		top_xid -= get_number(&decoder->payload);
		if (decoder->payload.next == decoder->payload.end)
			payload_reject(&decoder->payload, "it names no tuple");
	}
	else if (opcode <= XLOG_SIDECAR_UPDATE && (opcode & XLR_INFO_MASK) == 0)
		epoch = decode_short(decoder, opcode);
	else
		payload_reject(&decoder->payload, "its opcode is unknown to this version of remote_wal");

	if (!TransactionIdIsNormal(top_xid))
		payload_reject(&decoder->payload, "its transaction id is not valid");
	decoder->top_xid = FullTransactionIdFromEpochAndXid(epoch, top_xid);
}

/* Like sidecar_decode_begin(), for one block of the record that a WAL reader is on. */
void
sidecar_decode_block(SidecarDecoder *decoder, XLogReaderState *record, int block_id)
{
	const DecodedBkpBlock *block = XLogRecGetBlock(record, block_id);
	uint8 opcode = XLogRecGetInfo(record) & XLR_RMGR_INFO_MASK;
	bool many = opcode == XLOG_SIDECAR_PAGES;

	if (XLogRecMaxBlockId(record) < (many ? SIDECAR_MAX_PAGES : 1) &&
		XLogRecHasBlockRef(record, block_id) && block->forknum == MAIN_FORKNUM && block->has_data)
		sidecar_decode_begin(decoder, opcode, XLogRecGetXid(record), (const uint8 *) block->data,
							 block->data_len);
	else
		*decoder = (SidecarDecoder){
			.payload.error = many ? "it does not hold data for each of 1 to 32 heap blocks" :
									"it does not hold data for exactly one heap block",
		};
}

/* Decode the next run into *run.  Return false at the end, or if the payload is malformed. */
bool
sidecar_decode_next(SidecarDecoder *decoder, SidecarRun *run)
{
	SidecarRun *previous = &decoder->previous;
	uint32 offset;
	uint8 tag;

	if (decoder->payload.error)
		return false;
	if (decoder->nready > 0)
	{
		*run = decoder->ready[--decoder->nready];
		return true;
	}
	if (decoder->payload.next == decoder->payload.end)
		return false;

	tag = *decoder->payload.next++;
	run->op = tag & TAG_OP_MASK;
	run->combo = (tag & TAG_COMBO) != 0;
	if (run->op >= SIDECAR_OPS)
		payload_reject(&decoder->payload, "an operation is unknown");

	offset = get_number(&decoder->payload);
	set_offsets(decoder, run, offset, (tag & TAG_HAS_COUNT) ? get_number(&decoder->payload) : 1);
	if (tag & TAG_HAS_SUBXACT)
		previous->subxact = get_number(&decoder->payload);
	if (tag & TAG_HAS_COMMAND_ID)
		previous->command_id = get_number(&decoder->payload);

	run->subxact = previous->subxact;
	run->command_id = run->op == SIDECAR_LOCK ? InvalidCommandId : previous->command_id;
	run->t_cid = (tag & TAG_HAS_T_CID) ? get_number(&decoder->payload) : previous->command_id;

	return decoder->payload.error == NULL;
}
