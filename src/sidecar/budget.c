/*-------------------------------------------------------------------------
 *
 * budget.c
 *	  How many pages this backend may keep pinned.
 *
 * Pinned buffers cannot be reused, so all batches together must leave most of
 * shared_buffers free.  An equal share for each backend would be too small for a
 * load into many partitions.  So each gets a handful without asking, and borrows
 * the rest from a pool that is a quarter of shared_buffers.  Where the server
 * rations pins itself, we take only a third of the ration, or reading ahead stops.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"

#include "common/shmem.h"
#include "compat.h"
#include "sidecar/budget.h"

static int batch_pages;

static pg_atomic_uint32 *pins_lent;
static int own_pins;
static int borrowed_pins;

/* Borrow what it takes for this many pages to stay pinned.  False if they may not. */
bool
budget_claim(int pins)
{
	int shortfall = pins - own_pins - borrowed_pins;
	uint32 lent;

	if (pins > batch_pages)
		return false;
	if (shortfall <= 0)
		return true;
	if (pins > ShareOfPins() / 3)
		return false;

	lent = pg_atomic_read_u32(pins_lent);
	do
	{
		if (lent + shortfall > (uint32) NBuffers / 4)
			return false;
	} while (!pg_atomic_compare_exchange_u32(pins_lent, &lent, lent + shortfall));

	borrowed_pins += shortfall;
	return true;
}

/* The batch is empty. */
void
budget_release(void)
{
	if (borrowed_pins > 0)
		pg_atomic_fetch_sub_u32(pins_lent, borrowed_pins);
	borrowed_pins = 0;
}

static Size
budget_size(void)
{
	return sizeof(pg_atomic_uint32);
}

static void
budget_attach(void *memory, bool found)
{
	pins_lent = memory;
	if (!found)
		pg_atomic_init_u32(pins_lent, 0);

	/* With very few buffers, even a handful each is too many. */
	own_pins = Min(HANDFUL_OF_PINS, NBuffers / 8 / MaxBackends);
}

void
budget_init(void)
{
	static ShmemArea area = {"remote_wal pin budget", budget_size, budget_attach};

	DefineCustomIntVariable("remote_wal.batch_pages",
							"Sets the most pages a statement keeps pinned before their sidecars are written.",
							"0 writes each sidecar at once.",
							&batch_pages, 128, 0, MAX_BATCH_PAGES,
							PGC_SUSET, 0, NULL, NULL, NULL);
	shmem_register(&area);
}
