/*-------------------------------------------------------------------------
 *
 * pins.c
 *	  The pins that we take and the server would not.
 *
 * Our pins must not make a page look used: a bulk write would leave its ring of buffers
 * and push everything else out of the cache.
 *
 * Pins that are kept beyond a heap call are published, for the worker to find
 * deadlocks through them.  Only the backend writes its list, and there are no locks:
 * the list of a backend that is part of a deadlock holds still.
 *
 * Pinned buffers cannot be reused, so all batches together must leave most of
 * shared_buffers free.  An equal share for each backend would be too small for a
 * load into many partitions.  So each gets a handful without asking, and borrows
 * the rest from a pool that is a quarter of shared_buffers.  Where the server
 * rations pins itself, we take only a third of the ration, or reading ahead stops.
 *
 * The pool is one atomic counter, which equals the sum of what all backends have borrowed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"

#include "common/shmem.h"
#include "common/worker_latch.h"
#include "compat.h"
#include "sidecar/pins.h"

#define BUFFER_GUESSES 256

/* The batch, what one heap call adds to it, and upserts that are nested in index expressions */
#define MAX_KEPT_PINS (MAX_BATCH_PAGES + 31)

typedef struct BackendPins
{
	volatile int count;
	volatile KeptPin pins[MAX_KEPT_PINS];
} BackendPins;

/* The padding keeps the pool, the flag that every pin reads, and the lists apart. */
typedef struct SharedPins
{
	pg_atomic_uint32 pins_lent;
	char pad1[PG_CACHE_LINE_SIZE];
	volatile bool worker_is_asleep;
	char pad2[PG_CACHE_LINE_SIZE];
	BackendPins backends[FLEXIBLE_ARRAY_MEMBER];
} SharedPins;

static SharedPins *shared;

/* For each published pin, the subtransaction whose abort drops it; invalid for the batch's */
static SubTransactionId owners[MAX_KEPT_PINS];
static int published;

static int batch_pages;

/* The pins that we may keep without asking, and those that we have from the pool */
static int own_pins;
static int borrowed_pins;

/*
 * May the batch keep this many pages pinned?  If so, borrow from the pool whatever that takes,
 * until pins_return_budget().
 */
bool
pins_claim_budget(int pins)
{
	int shortfall = pins - own_pins - borrowed_pins;
	uint32 lent;

	if (pins > batch_pages)
		return false;
	if (shortfall <= 0)
		return true;
	if (pins > ShareOfPins() / 3)
		return false;

	lent = pg_atomic_read_u32(&shared->pins_lent);
	do
	{
		if (lent + shortfall > (uint32) NBuffers / 4)
			return false;
	} while (!pg_atomic_compare_exchange_u32(&shared->pins_lent, &lent, lent + shortfall));

	borrowed_pins += shortfall;
	return true;
}

/* Give back to the pool all that we have borrowed.  The batch must be empty. */
void
pins_return_budget(void)
{
	if (borrowed_pins > 0)
		pg_atomic_fetch_sub_u32(&shared->pins_lent, borrowed_pins);
	borrowed_pins = 0;
}

/* Pin a block as a bulk read would, which does not make it look more used. */
static Buffer
read_with_strategy(Relation rel, BlockNumber block)
{
	static BufferAccessStrategy strategy;

	if (strategy == NULL)
	{
		MemoryContext context = MemoryContextSwitchTo(TopMemoryContext);

		strategy = GetAccessStrategy(BAS_BULKREAD);
		MemoryContextSwitchTo(context);
	}
	return ReadBufferExtended(rel, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
}

/*
 * Pin a block for the current resource owner.  Neither of the two ways that we try raises the
 * usage count of a page that is in use.
 */
Buffer
pins_read(Relation rel, BlockNumber block)
{
	static Buffer last_seen[BUFFER_GUESSES];
	const RelFileLocator *locator = RelationGetLocator(rel);
	uint32 hash = murmurhash32((LocatorNumber(*locator) << 16) ^ block);
	Buffer *guess = &last_seen[hash % BUFFER_GUESSES];

	/* Small transactions come back to the same few pages; spare those the lookup. */
	if (BufferIsValid(*guess) && PinRecentBufferQuietly(*locator, block, *guess))
		return *guess;
	return *guess = read_with_strategy(rel, block);
}

/*
 * Add a pin to our shared list, and wake the worker if it has asked for that.  If the list is
 * full, the pin is kept all the same, and the worker does not see it.
 */
static void
publish(Buffer buffer, Relation rel, SubTransactionId owner)
{
	BackendPins *own = &shared->backends[MyProcNumber];

	if (unlikely(published == MAX_KEPT_PINS))
		return;

	owners[published] = owner;
	own->pins[published] = (KeptPin){buffer, RelationGetRelid(rel)};
	own->count = ++published;

	if (unlikely(shared->worker_is_asleep))
	{
		shared->worker_is_asleep = false;
		worker_latch_set();
	}
}

/* Remove an entry from our shared list, by moving the last entry into its place. */
static void
withdraw_at(int i)
{
	BackendPins *own = &shared->backends[MyProcNumber];

	Assert(i < published && own->count == published);
	own->count = --published;
	if (i < published)
	{
		own->pins[i] = own->pins[published];
		owners[i] = owners[published];
	}
}

/* Remove the batch's pin, or a speculative one, on this buffer from our shared list. */
static void
withdraw(Buffer buffer, bool speculative)
{
	const BackendPins *own = &shared->backends[MyProcNumber];

	for (int i = published - 1; i >= 0; i--)
	{
		if (own->pins[i].buffer == buffer && (owners[i] != InvalidSubTransactionId) == speculative)
		{
			withdraw_at(i);
			return;
		}
	}
}

/*
 * Pin a block for the batch, and publish the pin.  It belongs to the top transaction, because
 * a subtransaction can end in the middle of a statement.
 */
Buffer
pins_keep(Relation rel, BlockNumber block)
{
	ResourceOwner owner = CurrentResourceOwner;
	Buffer buffer;

	if (IsSubTransaction())
	{
		/* Only the owner that aborts can clean up after a failed read. */
		buffer = pins_read(rel, block);
		CurrentResourceOwner = TopTransactionResourceOwner;
		IncrBufferRefCount(buffer);
		CurrentResourceOwner = owner;
		ReleaseBuffer(buffer);
	}
	else
	{
		CurrentResourceOwner = TopTransactionResourceOwner;
		buffer = pins_read(rel, block);
		CurrentResourceOwner = owner;
	}
	publish(buffer, rel, InvalidSubTransactionId);
	return buffer;
}

/* Release a pin that pins_keep() took. */
void
pins_release(Buffer buffer)
{
	ResourceOwner owner = CurrentResourceOwner;

	withdraw(buffer, false);
	CurrentResourceOwner = TopTransactionResourceOwner;
	ReleaseBuffer(buffer);
	CurrentResourceOwner = owner;
}

/*
 * Pin the page of a speculative tuple, and publish the pin.  If the statement fails before the
 * insertion completes, its resource owner drops the pin.
 */
Buffer
pins_keep_speculative(Relation rel, BlockNumber block)
{
	Buffer buffer = pins_read(rel, block);

	publish(buffer, rel, GetCurrentSubTransactionId());
	return buffer;
}

/* Release a pin that pins_keep_speculative() took. */
void
pins_release_speculative(Buffer buffer)
{
	withdraw(buffer, true);
	ReleaseBuffer(buffer);
}

/* Withdraw the speculative pins that this subtransaction's abort drops. */
void
pins_abort_subtransaction(SubTransactionId subid)
{
	for (int i = published - 1; i >= 0; i--)
	{
		if (owners[i] >= subid)
			withdraw_at(i);
	}
}

/* Empty our shared list.  The resource owners drop any pins that are left. */
void
pins_end_transaction(void)
{
	if (published > 0)
		shared->backends[MyProcNumber].count = published = 0;
}

/* Point *pins at a backend's list and return its length.  The list can change meanwhile. */
int
pins_of_backend(int proc_number, const volatile KeptPin **pins)
{
	*pins = shared->backends[proc_number].pins;
	return shared->backends[proc_number].count;
}

/*
 * Ask the next backend that keeps a pin to wake the worker.  Backends use no memory barrier,
 * so one that pins a page just now can miss the request.  The worker must therefore look once
 * more before it sleeps.
 */
void
pins_wake_worker_at_next(void)
{
	shared->worker_is_asleep = true;
}

/* Does the worker's request to be woken still stand? */
bool
pins_will_wake_worker(void)
{
	return shared->worker_is_asleep;
}

static Size
pins_size(void)
{
	return add_size(offsetof(SharedPins, backends), mul_size(MaxBackends, sizeof(BackendPins)));
}

/* Attach to the shared area, and work out how many pins we may keep without borrowing. */
static void
pins_attach(void *memory, bool found)
{
	shared = memory;
	if (!found)
		pg_atomic_init_u32(&shared->pins_lent, 0);

	/* With very few buffers, even a handful each is too many. */
	own_pins = Min(HANDFUL_OF_PINS, NBuffers / 8 / MaxBackends);
}

/* Define remote_wal.batch_pages, and ask for shared memory. */
void
pins_init(void)
{
	static ShmemArea area = {"remote_wal kept pins", pins_size, pins_attach};

	DefineCustomIntVariable("remote_wal.batch_pages",
							"Sets the most pages a statement keeps pinned before their sidecars are written.",
							"0 writes each sidecar at once.", &batch_pages, 128, 0, MAX_BATCH_PAGES,
							PGC_SUSET, 0, NULL, NULL, NULL);
	shmem_register(&area);
}
