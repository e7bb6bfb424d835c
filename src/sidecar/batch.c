/*-------------------------------------------------------------------------
 *
 * batch.c
 *	  Pages that stay pinned until their sidecars are written.
 *
 * The invariant: a page whose WAL lacks a command id is pinned, so that it cannot
 * be evicted and rebuilt without it.  The pin also keeps the page from being
 * pruned, so the offsets that we noted stay good.
 *
 * Pins are a nuisance to others, and fatal to our own backend if it drops the
 * buffers.  They are therefore held only while a statement hook is on the stack
 * to release them.  They belong to the top transaction, because a subtransaction
 * can end in the middle of a statement.
 *
 * A BatchPage pointer is good until the next call that can write a page.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/storage.h"
#include "common/hashfn.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "sidecar/batch.h"
#include "sidecar/budget.h"
#include "sidecar/level.h"

#define BUCKETS 256
#define BUFFER_GUESSES 256

/* How many earlier changes a new one may extend: an update makes two at a time */
#define MERGE_DISTANCE 3

Batch batch;

/* Each page is on both lists, oldest first.  A relation has one bucket. */
static dlist_head buckets[BUCKETS];
static dlist_head pages_by_age = DLIST_STATIC_INIT(pages_by_age);

/* Memory for the first page of a batch, which is often the only one */
static BatchPage first_page;

static bool in_statement;
static bool committing;

static inline dlist_head *
bucket_of(const RelFileLocator *locator)
{
	return &buckets[LocatorNumber(*locator) % BUCKETS];
}

static inline BatchPage *
oldest_page(void)
{
	return dlist_container(BatchPage, age_link, pages_by_age.head.next);
}

static void
assert_invariants(void)
{
#ifdef USE_ASSERT_CHECKING
	dlist_iter iter;
	int npages = 0;
	int nrecent = (batch.recent[0] == NULL) + (batch.recent[1] == NULL);

	dlist_foreach(iter, &pages_by_age)
	{
		const BatchPage *page = dlist_container(BatchPage, age_link, iter.cur);

		/* This asserts that the buffer is pinned, too. */
		Assert(BufferGetBlockNumber(page->buffer) == page->block);
		Assert(page->nchanges <= CHANGES_PER_PAGE);
		nrecent += (batch.recent[0] == page) + (batch.recent[1] == page);
		npages++;
	}
	Assert(npages == batch.npages);
	Assert(nrecent == lengthof(batch.recent));
#endif
}

static void
forget_page(BatchPage *page)
{
	Assert(batch.npages > 0);
	dlist_delete(&page->bucket_link);
	dlist_delete(&page->age_link);
	for (int i = 0; i < (int) lengthof(batch.recent); i++)
	{
		if (batch.recent[i] == page)
			batch.recent[i] = NULL;
	}
	if (page != &first_page)
		pfree(page);
	if (--batch.npages == 0)
		budget_release();
}

static void
unpin_page(BatchPage *page)
{
	ResourceOwner owner = CurrentResourceOwner;

	CurrentResourceOwner = TopTransactionResourceOwner;
	ReleaseBuffer(page->buffer);
	CurrentResourceOwner = owner;
	forget_page(page);
}

/* Write a page's sidecars and let it go. */
void
batch_write(BatchPage *page)
{
	TransactionId xid = GetCurrentTransactionIdIfAny();
	int nchanges = page->nchanges;

	/* Without an XID, the heap has not begun on the tuple in doubt. */
	if (page->in_doubt != InvalidOffsetNumber && TransactionIdIsValid(xid))
		page->changes[nchanges++] = (Change){
			.xid = xid,
			.cid = InvalidCommandId,
			.offset = page->in_doubt,
			.end = page->in_doubt + 1,
			.op = SIDECAR_LOCK,
		};

	if (nchanges > 0)
		emit_sidecars(page->buffer, page->changes, nchanges);
	unpin_page(page);
}

BatchPage *
batch_find(Relation rel, BlockNumber block, bool for_new_tuples)
{
	dlist_iter iter;

	dlist_reverse_foreach(iter, bucket_of(RelationGetLocator(rel)))
	{
		BatchPage *page = dlist_container(BatchPage, bucket_link, iter.cur);

		if (batch_page_is(page, rel, block))
			return batch.recent[for_new_tuples] = page;
	}
	return NULL;
}

/*
 * A statement reads a relation's pages in order and fills them in order, so a
 * new page of either kind means that it is done with the oldest of that kind.
 */
static void
write_page_moved_past(const RelFileLocator *locator, bool for_new_tuples)
{
	dlist_iter iter;

	dlist_foreach(iter, bucket_of(locator))
	{
		BatchPage *page = dlist_container(BatchPage, bucket_link, iter.cur);

		if (page->for_new_tuples == for_new_tuples &&
			RelFileLocatorEquals(page->locator, *locator))
		{
			batch_write(page);
			return;
		}
	}
}

/* Small transactions come back to the same few pages; spare those the lookup. */
static Buffer
read_buffer(Relation rel, BlockNumber block)
{
	static Buffer last_seen[BUFFER_GUESSES];
	const RelFileLocator *locator = RelationGetLocator(rel);
	uint32 hash = murmurhash32((LocatorNumber(*locator) << 16) ^ block);
	Buffer *guess = &last_seen[hash % BUFFER_GUESSES];

	if (!BufferIsValid(*guess) || !ReadRecentBuffer(*locator, MAIN_FORKNUM, block, *guess))
		*guess = ReadBuffer(rel, block);
	return *guess;
}

static Buffer
pin_for_transaction(Relation rel, BlockNumber block)
{
	ResourceOwner owner = CurrentResourceOwner;
	Buffer buffer;

	if (IsSubTransaction())
	{
		/* Only the owner that aborts can clean up after a failed read. */
		buffer = read_buffer(rel, block);
		CurrentResourceOwner = TopTransactionResourceOwner;
		IncrBufferRefCount(buffer);
		CurrentResourceOwner = owner;
		ReleaseBuffer(buffer);
	}
	else
	{
		CurrentResourceOwner = TopTransactionResourceOwner;
		buffer = read_buffer(rel, block);
		CurrentResourceOwner = owner;
	}
	return buffer;
}

/* Add a page that batch_find() did not find. */
BatchPage *
batch_pin(Relation rel, BlockNumber block, bool for_new_tuples)
{
	const RelFileLocator *locator = RelationGetLocator(rel);
	BatchPage *page = &first_page;

	Assert(batch_find(rel, block, for_new_tuples) == NULL);

	if (batch.npages >= HANDFUL_OF_PINS)
		write_page_moved_past(locator, for_new_tuples);

	if (batch.npages > 0)
		page = MemoryContextAlloc(TopTransactionContext, sizeof(BatchPage));
	page->buffer = pin_for_transaction(rel, block);
	page->locator = *locator;
	page->block = block;
	page->for_new_tuples = for_new_tuples;
	page->in_doubt = InvalidOffsetNumber;
	page->nchanges = 0;
	dlist_push_tail(bucket_of(locator), &page->bucket_link);
	dlist_push_tail(&pages_by_age, &page->age_link);
	batch.npages++;
	batch.unsettled = true;

	return batch.recent[for_new_tuples] = page;
}

void
batch_add_change(BatchPage *page, Change change)
{
	for (int i = page->nchanges - 1; i >= 0 && i >= page->nchanges - MERGE_DISTANCE; i--)
	{
		if (change_continues(&page->changes[i], change))
		{
			page->changes[i].end = change.end;
			return;
		}
	}

	if (page->nchanges == CHANGES_PER_PAGE)
	{
		emit_sidecars(page->buffer, page->changes, page->nchanges);
		page->nchanges = 0;
	}
	page->changes[page->nchanges++] = change;
}

/* Write the oldest pages, until the rest may stay pinned. */
void
batch_trim(void)
{
	while (batch.npages > 0 && !(in_statement && !committing && budget_allows(batch.npages)))
		batch_write(oldest_page());
	batch.unsettled = false;
	assert_invariants();
}

void
batch_flush_except(const BatchPage *keep)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &pages_by_age)
	{
		BatchPage *page = dlist_container(BatchPage, age_link, iter.cur);

		if (page != keep)
			batch_write(page);
	}
}

void
batch_flush(void)
{
	batch_flush_except(NULL);
}

void
batch_allow(bool allow)
{
	in_statement = allow;
}

/*
 * The outermost statement returns.  If no snapshot from before its end can be
 * used again, every later command finds its command ids and 0 alike: earlier
 * than itself.  Level minimal then has no use for them.
 *
 * Call this only with a batch, so that a reader never fixes the transaction's level.
 */
void
batch_end_statement(bool no_older_snapshot)
{
	Assert(batch.npages > 0 && !in_statement);
	assert_invariants();

	if (no_older_snapshot && level_of_transaction() == LEVEL_MINIMAL)
	{
		while (batch.npages > 0)
			unpin_page(oldest_page());

		/* The server skips this if the client leaves RETURNING rows unfetched. */
		CommandCounterIncrement();
	}
	else
		batch_flush();
}

/*
 * The abort record is in the WAL already, and a standby has removed the files
 * that the subtransaction made.  A sidecar for one of them would stop replay.
 */
static void
unpin_doomed_pages(void)
{
	RelFileLocator *doomed;
	int ndoomed = smgrGetPendingDeletes(false, &doomed);

	for (int i = 0; i < ndoomed; i++)
	{
		dlist_mutable_iter iter;

		dlist_foreach_modify(iter, bucket_of(&doomed[i]))
		{
			BatchPage *page = dlist_container(BatchPage, bucket_link, iter.cur);

			if (RelFileLocatorEquals(page->locator, doomed[i]))
				unpin_page(page);
		}
	}
	if (doomed)
		pfree(doomed);
}

/*
 * An aborted change still needs its sidecar: it may have turned the parent's
 * cmin into a combo id, which replay loses like any other.
 */
static void
batch_subxact_callback(SubXactEvent event, SubTransactionId subid,
					   SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && batch.npages > 0)
	{
		unpin_doomed_pages();
		batch_flush();
	}
}

/*
 * A procedure commits in the middle of a statement, and another library's callback
 * can write after this has run.
 */
void
batch_pre_commit(void)
{
	committing = true;
	if (batch.npages > 0)
		batch_flush();
}

/* After an abort nobody needs the sidecars, and the owner drops the pins. */
void
batch_end_transaction(void)
{
	committing = false;
	while (batch.npages > 0)
		forget_page(oldest_page());
}

void
batch_init(void)
{
	for (int i = 0; i < BUCKETS; i++)
		dlist_init(&buckets[i]);

	budget_init();
	RegisterSubXactCallback(batch_subxact_callback, NULL);
}
