/*-------------------------------------------------------------------------
 *
 * fuzz.c
 *	  libFuzzer target: any bytes are refused, or are a record that survives a round trip.
 *
 * An input is an opcode, the XID of the record's header, and a payload.  A sidecar's runs must
 * also fit a heap page.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "check.h"

#define HEADER_SIZE (1 + sizeof(TransactionId))

extern int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	SidecarDecoder decoder;
	TransactionId xid;
	SidecarRun *runs;
	int nruns = 0;
	uint8 opcode;

	if (size < HEADER_SIZE)
		return 0;
	memcpy(&xid, data + 1, sizeof(xid));
	opcode = data[0] & XLR_RMGR_INFO_MASK;

	if (opcode == XLOG_COMMAND || opcode == XLOG_COMMAND_QUERY)
	{
		CommandRecord command;

		if (command_decode(&command, opcode, xid, data + HEADER_SIZE, size - HEADER_SIZE) == NULL)
			check_command_round_trip(&command);
		return 0;
	}
	if (opcode == XLOG_USER)
	{
		UserRecord user;

		if (user_decode(&user, xid, data + HEADER_SIZE, size - HEADER_SIZE) == NULL)
			check_user_round_trip(&user, xid);
		return 0;
	}
	if (opcode == XLOG_FILE)
	{
		FileRecord file;

		if (file_decode(&file, data + HEADER_SIZE, size - HEADER_SIZE) == NULL)
			check_file_round_trip(&file);
		return 0;
	}

	runs = calloc(size, sizeof(SidecarRun));

	sidecar_decode_begin(&decoder, opcode, xid, data + HEADER_SIZE, size - HEADER_SIZE);
	while (sidecar_decode_next(&decoder, &runs[nruns]))
	{
		const SidecarRun *run = &runs[nruns++];

		if (run->op >= SIDECAR_OPS || run->offset < FirstOffsetNumber || run->count < 1 ||
			run->offset + run->count - 1 > MaxHeapTuplesPerPage)
			abort();
	}
	if (decoder.payload.error == NULL)
		check_round_trip(decoder.top_xid, xid, runs, nruns);

	free(runs);
	return 0;
}
