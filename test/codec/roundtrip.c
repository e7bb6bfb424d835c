/*-------------------------------------------------------------------------
 *
 * roundtrip.c
 *	  Random records of every kind must decode to themselves.
 *
 * usage: roundtrip SEED RECORDS
 *
 * Prints how many records took each opcode.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "check.h"

#undef printf

#define MAX_RUNS 256

static uint32
random_below(uint32 limit)
{
	return (uint32) lrand48() % limit;
}

/* Mostly small, and often at the edge of a field's width */
static uint32
random_number(void)
{
	uint32 mask = (uint32) ((UINT64CONST(1) << random_below(random_below(2) ? 10 : 33)) - 1);

	return random_below(2) ? (uint32) mrand48() & mask : mask + random_below(2);
}

static SidecarRun
random_run(bool plain)
{
	SidecarRun run = {
		.op = random_below(SIDECAR_OPS),
		.offset = 1 + random_below(MaxHeapTuplesPerPage),
		.count = 1,
		.t_cid = random_number(),
	};

	run.command_id = run.t_cid;
	if (!plain)
	{
		run.combo = random_below(2);
		run.subxact = random_below(2) ? random_number() : 0;
		if (random_below(2))
			run.count += random_below(MaxHeapTuplesPerPage - run.offset + 1);
		if (random_below(2))
			run.command_id = random_number();
	}
	if (run.op == SIDECAR_LOCK)
		run.command_id = InvalidCommandId;
	return run;
}

static uint8
try_one_record(void)
{
	TransactionId xid = (uint32) mrand48() | FirstNormalTransactionId;
	int nruns = 1 + (int) random_below(random_below(8) ? 2 : MAX_RUNS);
	bool plain = random_below(2);
	SidecarRun runs[MAX_RUNS];

	for (int i = 0; i < nruns; i++)
		runs[i] = random_run(plain);
	if (nruns == 2 && random_below(2))
	{
		runs[0].op = SIDECAR_UPDATE_OLD;
		runs[1].op = SIDECAR_UPDATE_NEW;
		runs[0].command_id = runs[1].command_id = runs[1].t_cid = runs[0].t_cid;
	}
	return check_round_trip(FullTransactionIdFromEpochAndXid(random_number(), xid),
							random_below(4) ? xid : xid + random_number(), runs, nruns);
}

static uint8
try_one_command(void)
{
	CommandRecord command = {
		.top_xid = FullTransactionIdFromEpochAndXid(random_number(),
													(uint32) mrand48() | FirstNormalTransactionId),
		.subxact = random_number() & ~FirstNormalTransactionId,
		.database = random_number(),
		.command_id = random_number(),
		.statement = random_number(),
		.depth = random_number() / 2,
		.query_id = random_below(2) ? (uint64) mrand48() << 32 | random_number() : 0,
	};

	if (random_below(2))
		command.statement = command.command_id + 1;
	command.statement = Max(command.statement, 1);
	return check_command_round_trip(&command);
}

/* Fill a buffer with a string of any bytes.  It is often as short or as long as it may be. */
static void
random_string(char *string, uint32 shortest)
{
	uint32 length = random_number();

	length = Min(Max(length, shortest), PAYLOAD_STRING_MAX);
	for (uint32 i = 0; i < length; i++)
		string[i] = (char) (1 + random_below(PG_UINT8_MAX));
	string[length] = '\0';
}

static uint8
try_one_user(void)
{
	TransactionId top_xid = (uint32) mrand48() | FirstNormalTransactionId;
	UserRecord user = {
		.subxact = random_number() & ~FirstNormalTransactionId,
		.database = random_number(),
	};

	for (int i = 0; i < USER_FIELDS; i++)
		random_string(user.fields[i], i == USER_LOGIN || i == USER_ROLE);
	if (random_below(2))
		memcpy(user.fields[USER_ROLE], user.fields[USER_LOGIN], PAYLOAD_STRING_SIZE);
	return check_user_round_trip(&user, top_xid + user.subxact);
}

static uint8
try_one_file(void)
{
	FileRecord file = {
		.event = random_below(FILE_EVENTS),
		.is_internal = random_below(2),
		.tablespace = random_number(),
		.database = random_number(),
		.file = random_number(),
		.relid = random_number(),
	};

	random_string(file.schema, 0);
	random_string(file.table, 0);
	return check_file_round_trip(&file);
}

static uint8
try_any_kind(void)
{
	switch (random_below(8))
	{
		case 0:
			return try_one_command();
		case 1:
			return try_one_user();
		case 2:
			return try_one_file();
		default:
			return try_one_record();
	}
}

int
main(int argc, char **argv)
{
	long counts[16] = {0};

	if (argc != 3)
		return 2;

	srand48(strtol(argv[1], NULL, 10));
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
		counts[try_any_kind() >> 4]++;

	for (int i = 0; i < (int) lengthof(counts); i++)
	{
		if (counts[i] > 0)
			printf("%02x %ld\n", i << 4, counts[i]);
	}
	return 0;
}
