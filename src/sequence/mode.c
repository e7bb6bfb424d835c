/*-------------------------------------------------------------------------
 *
 * mode.c
 *	  The settings for sequences, and what they have been in this transaction.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"
#include "utils/plancache.h"

#include "compat.h"
#include "sequence/mode.h"

typedef enum SequenceSync
{
	SYNC_OFF,
	SYNC_ON,
	SYNC_IMMEDIATE,
} SequenceSync;

static const struct config_enum_entry sync_options[] = {
	{"off", SYNC_OFF, false},
	{"on", SYNC_ON, false},
	{"immediate", SYNC_IMMEDIATE, false},
	{"false", SYNC_OFF, true},
	{"no", SYNC_OFF, true},
	{"0", SYNC_OFF, true},
	{"true", SYNC_ON, true},
	{"yes", SYNC_ON, true},
	{"1", SYNC_ON, true},
	{NULL, 0, false},
};

static int sequence_sync;
static int log_ahead;

/* The last transaction in which the setting changed to or from off */
static LocalTransactionId changed_in;

/* Is the setting on, or has it been at any time in this transaction? */
bool
mode_is_on(void)
{
	return sequence_sync != SYNC_OFF || changed_in == MyLocalTransactionId;
}

bool
mode_is_immediate(void)
{
	return sequence_sync == SYNC_IMMEDIATE;
}

int
mode_log_ahead(void)
{
	return log_ahead;
}

static void
assign_sequence_sync(int newval, void *extra)
{
	/* Between transactions this stores the invalid id, which matches none. */
	if (MyProc && (newval == SYNC_OFF) != (sequence_sync == SYNC_OFF))
		changed_in = MyLocalTransactionId;

	/* A cached plan has the redirect, or lacks it, for good. */
	if (MyProc && (newval == SYNC_IMMEDIATE) != (sequence_sync == SYNC_IMMEDIATE))
		ResetPlanCache();
}

void
mode_init(void)
{
	DefineCustomEnumVariable("remote_wal.sequence_sync",
							 "Sets when a sequence value becomes safe from being handed out again.",
							 "\"on\" means when the transaction commits, \"immediate\" when nextval() returns.",
							 &sequence_sync, SYNC_OFF, sync_options,
							 PGC_USERSET, 0, NULL, assign_sequence_sync, NULL);
	DefineCustomIntVariable("remote_wal.sequence_log_ahead",
							"Sets the most sequence values that are logged ahead of use.",
							"A crash or failover skips them. 0 logs every value.",
							&log_ahead, 4096, 0, INT_MAX,
							PGC_SUSET, 0, NULL, NULL, NULL);
}
