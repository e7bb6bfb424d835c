/*-------------------------------------------------------------------------
 *
 * check.c
 *	  The property that the codec's tests share.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "check.h"

static bool
same_run(const SidecarRun *a, const SidecarRun *b)
{
	return a->op == b->op && a->offset == b->offset && a->count == b->count &&
		   a->subxact == b->subxact && a->command_id == b->command_id && a->t_cid == b->t_cid &&
		   a->combo == b->combo;
}

static void
check_decoded(SidecarDecoder *decoder, FullTransactionId top_xid, const SidecarRun *runs, int nruns)
{
	SidecarRun run;
	int decoded = 0;

	while (sidecar_decode_next(decoder, &run))
	{
		if (decoded == nruns || !same_run(&run, &runs[decoded++]))
			abort();
	}
	if (decoder->payload.error || decoded != nruns ||
		!FullTransactionIdEquals(decoder->top_xid, top_xid))
		abort();
}

/*
 * Aborts unless the runs decode to themselves, as a record and as one block of
 * several.  Returns the opcode they took.
 */
uint8
check_round_trip(FullTransactionId top_xid, TransactionId record_xid, const SidecarRun *runs,
				 int nruns)
{
	uint8 *data = malloc(1 + SidecarMaxPayload(nruns));
	SidecarDecoder decoder;
	uint8 opcode;
	int length = sidecar_encode(top_xid, record_xid, runs, nruns, data + 1, &opcode);

	if (length > SidecarMaxPayload(nruns))
		abort();
	sidecar_decode_begin(&decoder, opcode, record_xid, data + 1, length);
	check_decoded(&decoder, top_xid, runs, nruns);

	data[0] = opcode;
	sidecar_decode_begin(&decoder, XLOG_SIDECAR_PAGES, record_xid, data, 1 + length);
	check_decoded(&decoder, top_xid, runs, nruns);

	free(data);
	return opcode;
}

/* The same for a command record */
uint8
check_command_round_trip(const CommandRecord *command)
{
	uint8 payload[COMMAND_MAX_PAYLOAD];
	uint8 opcode;
	int length = command_encode(command, payload, &opcode);
	CommandRecord decoded;

	if (command_decode(&decoded, opcode, XidFromFullTransactionId(command_xid(command)), payload,
					   length) ||
		!FullTransactionIdEquals(decoded.top_xid, command->top_xid) ||
		decoded.subxact != command->subxact || decoded.database != command->database ||
		decoded.command_id != command->command_id || decoded.statement != command->statement ||
		decoded.depth != command->depth || decoded.query_id != command->query_id)
		abort();
	return opcode;
}

/* The same for a user record */
uint8
check_user_round_trip(const UserRecord *user, TransactionId record_xid)
{
	uint8 payload[USER_MAX_PAYLOAD];
	int length = user_encode(user, payload);
	UserRecord decoded;

	if (user_decode(&decoded, record_xid, payload, length) || decoded.subxact != user->subxact ||
		decoded.database != user->database)
		abort();
	for (int i = 0; i < USER_FIELDS; i++)
	{
		if (strcmp(decoded.fields[i], user->fields[i]) != 0)
			abort();
	}
	return XLOG_USER;
}

/* The same for a file record */
uint8
check_file_round_trip(const FileRecord *file)
{
	uint8 payload[FILE_MAX_PAYLOAD];
	int length = file_encode(file, payload);
	FileRecord decoded;

	if (file_decode(&decoded, payload, length) || decoded.event != file->event ||
		decoded.is_internal != file->is_internal || decoded.tablespace != file->tablespace ||
		decoded.database != file->database || decoded.file != file->file ||
		decoded.relid != file->relid || strcmp(decoded.schema, file->schema) != 0 ||
		strcmp(decoded.table, file->table) != 0)
		abort();
	return XLOG_FILE;
}
