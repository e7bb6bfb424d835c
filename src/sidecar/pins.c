/*-------------------------------------------------------------------------
 *
 * pins.c
 *	  Taking, listing and limiting the buffer pins that we add to the server's.
 *
 * A changed page must stay pinned until its sidecar is written (see batch.c), which is longer than
 * the heap would pin it.  We call that a kept pin.  This file takes and releases our pins, and
 * limits three kinds of harm that they could do.
 *
 * An ordinary pin raises a buffer's usage count.  A bulk write such as COPY could then not reuse
 * the buffers of its ring, and would push everything else out of the cache.  So we pin pages in
 * ways that do not make them look used.
 *
 * VACUUM can wait for a kept pin, and the server's deadlock detector does not see that wait.  So
 * each backend lists its kept pins in shared memory, where our background worker searches for such
 * deadlocks (see deadlock.c).  A list needs no lock: only its own backend changes it, and a
 * backend that is part of a deadlock is waiting, and changes nothing.
 *
 * A pinned buffer cannot be reused, so all batches together must leave most of shared_buffers
 * free.  An equal share for each backend would be too small for a load into many partitions.
 * Instead each backend may keep HANDFUL_OF_PINS pins, and borrows the right to keep more from a
 * common pool, whose size is a quarter of shared_buffers.  The pool is one atomic counter, which
 * equals the sum of what all backends have borrowed.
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

/* The size of pins_read()'s cache of the buffers in which it last found blocks */
#define BUFFER_GUESSES 256

/*
 * The length of a backend's list.  Beyond the largest batch, it has spare room for the pages that
 * a heap hook adds before the batch is trimmed, and for the pins of speculative insertions.  There
 * can be several of those at once, if an index expression runs another INSERT ... ON CONFLICT.
 */
#define MAX_KEPT_PINS (MAX_BATCH_PAGES + 31)

/* One backend's list of its kept pins */
typedef struct BackendPins
{
	volatile int count;
	volatile KeptPin pins[MAX_KEPT_PINS];
} BackendPins;

/*
 * Every new kept pin reads worker_is_asleep.  The padding gives that flag a cache line of its own,
 * so that writes to the pool and to the lists do not slow those reads.
 */
typedef struct SharedPins
{
	pg_atomic_uint32 pins_lent; /* how much of the pool is in use */
	char pad1[PG_CACHE_LINE_SIZE];
	volatile bool worker_is_asleep; /* must the next kept pin wake the background worker? */
	char pad2[PG_CACHE_LINE_SIZE];
	BackendPins backends[FLEXIBLE_ARRAY_MEMBER];
} SharedPins;

static SharedPins *shared;

/*
 * For each entry of this backend's list, the subtransaction whose abort drops the pin.  That is
 * InvalidSubTransactionId for a pin of the batch, which belongs to the top transaction.
 */
static SubTransactionId owners[MAX_KEPT_PINS];
static int nlisted;

/* The value of remote_wal.batch_pages */
static int batch_pages;

/* How many pins this backend may keep without borrowing, and how many it has borrowed */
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

	/*
	 * From PostgreSQL 17 on, a backend has a share of the buffers that it may pin, and reads ahead
	 * only with what is left of that share.  Leave most of it for reading ahead.
	 */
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
 * Pin a block for the current resource owner, without making the page look more used.  We first
 * try the buffer in which we last found the block, and otherwise read with a bulk strategy.  The
 * first way leaves the usage count alone, and the second raises it only from 0 to 1.
 */
Buffer
pins_read(Relation rel, BlockNumber block)
{
	static Buffer last_seen[BUFFER_GUESSES];
	const RelFileLocator *locator = RelationGetLocator(rel);
	uint32 hash = murmurhash32((LocatorNumber(*locator) << 16) ^ block);
	Buffer *guess = &last_seen[hash % BUFFER_GUESSES];

	/*
	 * Small transactions come back to the same few pages, so a guess often saves the lookup in the
	 * buffer mapping table.
	 */
	if (BufferIsValid(*guess) && PinRecentBufferQuietly(*locator, block, *guess))
		return *guess;
	return *guess = read_with_strategy(rel, block);
}

/*
 * Add a pin to this backend's list in shared memory.  If the background worker sleeps because
 * nobody kept a pin, wake it.  If the list is full, the pin is kept all the same, but a deadlock
 * through that pin cannot be found.
 */
static void
list_pin(Buffer buffer, Relation rel, SubTransactionId owner)
{
	BackendPins *own = &shared->backends[MyProcNumber];

	if (unlikely(nlisted == MAX_KEPT_PINS))
		return;

	owners[nlisted] = owner;
	own->pins[nlisted] = (KeptPin){buffer, RelationGetRelid(rel)};
	own->count = ++nlisted;

	if (unlikely(shared->worker_is_asleep))
	{
		shared->worker_is_asleep = false;
		worker_latch_set();
	}
}

/* Remove an entry from our shared list, by moving the last entry into its place. */
static void
unlist_at(int i)
{
	BackendPins *own = &shared->backends[MyProcNumber];

	Assert(i < nlisted && own->count == nlisted);
	own->count = --nlisted;
	if (i < nlisted)
	{
		own->pins[i] = own->pins[nlisted];
		owners[i] = owners[nlisted];
	}
}

/*
 * Remove a pin from our shared list.  One buffer can be listed both for the batch and for a
 * speculative insertion, so "speculative" says which entry is meant.
 */
static void
unlist_pin(Buffer buffer, bool speculative)
{
	const BackendPins *own = &shared->backends[MyProcNumber];

	for (int i = nlisted - 1; i >= 0; i--)
	{
		if (own->pins[i].buffer == buffer && (owners[i] != InvalidSubTransactionId) == speculative)
		{
			unlist_at(i);
			return;
		}
	}
}

/*
 * Pin a block for the batch, and list the pin in shared memory.  The pin belongs to the top
 * transaction's resource owner.  A subtransaction can end in the middle of a statement, and its
 * resource owner would drop the pin while the batch still needs it.
 */
Buffer
pins_keep(Relation rel, BlockNumber block)
{
	ResourceOwner owner = CurrentResourceOwner;
	Buffer buffer;

	if (IsSubTransaction())
	{
		/*
		 * If the read fails, only the subtransaction aborts, and it cleans up only what its own
		 * resource owners hold.  So read under the current owner, and then hand the pin over.
		 */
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
	list_pin(buffer, rel, InvalidSubTransactionId);
	return buffer;
}

/* Release a pin that pins_keep() took. */
void
pins_release(Buffer buffer)
{
	ResourceOwner owner = CurrentResourceOwner;

	unlist_pin(buffer, false);
	CurrentResourceOwner = TopTransactionResourceOwner;
	ReleaseBuffer(buffer);
	CurrentResourceOwner = owner;
}

/*
 * Pin the page of a speculatively inserted tuple, and list the pin in shared memory.  The pin
 * belongs to the current resource owner, which drops it if the statement fails before the
 * insertion completes.
 */
Buffer
pins_keep_speculative(Relation rel, BlockNumber block)
{
	Buffer buffer = pins_read(rel, block);

	list_pin(buffer, rel, GetCurrentSubTransactionId());
	return buffer;
}

/* Release a pin that pins_keep_speculative() took. */
void
pins_release_speculative(Buffer buffer)
{
	unlist_pin(buffer, true);
	ReleaseBuffer(buffer);
}

/*
 * Remove from our shared list the speculative pins of an aborting subtransaction and its children,
 * whose ids are greater.  Their resource owners drop the pins themselves.
 */
void
pins_abort_subtransaction(SubTransactionId subid)
{
	for (int i = nlisted - 1; i >= 0; i--)
	{
		if (owners[i] >= subid)
			unlist_at(i);
	}
}

/* Empty our shared list.  The resource owners drop any pins that are left. */
void
pins_end_transaction(void)
{
	if (nlisted > 0)
		shared->backends[MyProcNumber].count = nlisted = 0;
}

/* Point *pins at a backend's list and return its length.  The list can change meanwhile. */
int
pins_of_backend(int proc_number, const volatile KeptPin **pins)
{
	*pins = shared->backends[proc_number].pins;
	return shared->backends[proc_number].count;
}

/*
 * Have the next backend that keeps a pin wake the background worker, which is the caller.
 * Backends read the request without a memory barrier, so one that pins a page just now can miss
 * it.  The worker must therefore read the lists once more before it sleeps without a timeout.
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

	/*
	 * With very few buffers, even HANDFUL_OF_PINS for each backend is too many.  Keep the pins
	 * that are not borrowed within an eighth of shared_buffers.
	 */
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
