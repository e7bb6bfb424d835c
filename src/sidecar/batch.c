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
 * to release them.
 *
 * A page that a statement has moved past is written at once if it is full of
 * changes.  Sparse ones wait until there are enough of them to fill a record.
 *
 * A BatchPage pointer is good until the next call that can write a page.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/storage.h"
#include "lib/ilist.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "common/statement_stack.h"
#include "compat.h"
#include "sidecar/batch.h"
#include "sidecar/copy_stall.h"
#include "sidecar/pins.h"
#include "sidecar/write.h"
#include "wal/settings.h"
#include "wal/tuple_cid.h"

#define BUCKETS 256

/* A page with no more changed tuples than this is worth keeping for a shared record. */
#define SPARSE_TUPLES 24

/* How many earlier changes a new one may extend: an update makes two at a time */
#define MERGE_DISTANCE 3

#define CHANGES_PER_PAGE 120

struct BatchPage
{
	RelFileLocator locator;
	BlockNumber block;
	Buffer buffer;
	bool for_new_tuples; /* pinned to put a tuple here, not to change one */
	bool moved_past;	 /* another page of its relation has been pinned for the same since */
	bool may_stall;		 /* it has been found fit to stay pinned while a COPY waits */

	/*
	 * The tuple that an update or delete is working on, or InvalidOffsetNumber.
	 * If the call fails it may have logged enough to erase t_cid in replay, and
	 * the tuple gets the sidecar of a lock.
	 */
	OffsetNumber in_doubt;

	dlist_node bucket_link;
	dlist_node age_link;
	int nchanges;
	Change changes[CHANGES_PER_PAGE + 1]; /* and one for the tuple in doubt */
};

static int batch_npages;

/* Has a page been pinned since batch_settle() last ran? */
static bool unsettled;

/* The last page that was used for old tuples and for new ones, or NULL */
static BatchPage *recent[2];

/* Each page is on both lists, oldest first.  A relation has one bucket. */
static dlist_head buckets[BUCKETS];
static dlist_head pages_by_age = DLIST_STATIC_INIT(pages_by_age);

/* How many pages have moved_past set */
static int nmoved_past;

static bool committing;

static dlist_head *
bucket_of(const RelFileLocator *locator)
{
	return &buckets[LocatorNumber(*locator) % BUCKETS];
}

static BatchPage *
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
	int npast = 0;
	int nrecent = (recent[0] == NULL) + (recent[1] == NULL);

	dlist_foreach(iter, &pages_by_age)
	{
		const BatchPage *page = dlist_container(BatchPage, age_link, iter.cur);

		/* This asserts that the buffer is pinned, too. */
		Assert(BufferGetBlockNumber(page->buffer) == page->block);
		Assert(page->nchanges <= CHANGES_PER_PAGE);
		nrecent += (recent[0] == page) + (recent[1] == page);
		npast += page->moved_past;
		npages++;
	}
	Assert(npages == batch_npages && npast == nmoved_past);
	Assert(nrecent == lengthof(recent));
#endif
}

static void
forget_page(BatchPage *page)
{
	Assert(batch_npages > 0);
	dlist_delete(&page->bucket_link);
	dlist_delete(&page->age_link);
	for (int i = 0; i < (int) lengthof(recent); i++)
	{
		if (recent[i] == page)
			recent[i] = NULL;
	}
	nmoved_past -= page->moved_past;
	pfree(page);
	if (--batch_npages == 0)
		pins_return_budget();
}

static void
unpin_page(BatchPage *page)
{
	pins_release(page->buffer);
	forget_page(page);
}

static PageChanges
final_changes(BatchPage *page)
{
	PageChanges result = {page->buffer, page->nchanges, page->changes};

	/* Without an XID, the heap has not begun on the tuple in doubt. */
	if (page->in_doubt != InvalidOffsetNumber &&
		TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
		page->changes[result.nchanges++] = (Change){
			.xid = GetCurrentTransactionIdIfAny(),
			.cid = InvalidCommandId,
			.offset = page->in_doubt,
			.end = page->in_doubt + 1,
			.op = SIDECAR_LOCK,
		};
	return result;
}

/* Write a page's sidecars and let it go. */
void
batch_write(BatchPage *page)
{
	PageChanges changes = final_changes(page);

	if (changes.nchanges > 0)
		write_sidecars(&changes, 1);
	unpin_page(page);
}

/* Pages that are about to be written together */
typedef struct PageGroup
{
	int npages;
	BatchPage *pages[SIDECAR_MAX_PAGES];
} PageGroup;

static void
group_write(PageGroup *group)
{
	PageChanges changes[SIDECAR_MAX_PAGES];

	if (group->npages == 0)
		return;

	for (int i = 0; i < group->npages; i++)
		changes[i] = final_changes(group->pages[i]);
	write_sidecars(changes, group->npages);
	while (group->npages > 0)
		unpin_page(group->pages[--group->npages]);
}

/* A record names a relation only once for pages of it that are next to each other. */
static void
group_add(PageGroup *group, BatchPage *page)
{
	int at = group->npages;

	while (at > 0 && !RelFileLocatorEquals(group->pages[at - 1]->locator, page->locator))
		at--;
	if (at == 0)
		at = group->npages;

	for (int i = group->npages++; i > at; i--)
		group->pages[i] = group->pages[i - 1];
	group->pages[at] = page;

	if (group->npages == SIDECAR_MAX_PAGES)
		group_write(group);
}

/* Write the oldest pages: at most so many, and not "keep". */
static void
write_oldest(int most, bool only_moved_past, const BatchPage *keep)
{
	PageGroup group;
	dlist_mutable_iter iter;

	group.npages = 0;
	dlist_foreach_modify(iter, &pages_by_age)
	{
		BatchPage *page = dlist_container(BatchPage, age_link, iter.cur);

		if (page != keep && (page->moved_past || !only_moved_past) && most-- > 0)
			group_add(&group, page);
	}
	group_write(&group);
}

int
batch_size(void)
{
	return batch_npages;
}

Buffer
batch_page_buffer(const BatchPage *page)
{
	return page->buffer;
}

bool
batch_page_has_changes(const BatchPage *page)
{
	return page->nchanges > 0;
}

static bool
page_is(const BatchPage *page, Relation rel, BlockNumber block)
{
	return page->block == block && RelFileLocatorEquals(page->locator, *RelationGetLocator(rel));
}

static inline BatchPage *
find_page(Relation rel, BlockNumber block, bool for_new_tuples)
{
	dlist_iter iter;

	if (recent[for_new_tuples] && page_is(recent[for_new_tuples], rel, block))
		return recent[for_new_tuples];

	dlist_reverse_foreach(iter, bucket_of(RelationGetLocator(rel)))
	{
		BatchPage *page = dlist_container(BatchPage, bucket_link, iter.cur);

		if (page_is(page, rel, block))
			return recent[for_new_tuples] = page;
	}
	return NULL;
}

static bool
is_sparse(const BatchPage *page)
{
	int tuples = 0;

	for (int i = 0; i < page->nchanges && tuples <= SPARSE_TUPLES; i++)
		tuples += page->changes[i].end - page->changes[i].offset;
	return tuples <= SPARSE_TUPLES && transaction_allows_many_pages();
}

/*
 * A statement reads a relation's pages in order and fills them in order, so a
 * new page of either kind means that it is done with the others of that kind.
 */
static void
move_past(const RelFileLocator *locator, bool for_new_tuples)
{
	bool may_keep = batch_npages < HANDFUL_OF_PINS;
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, bucket_of(locator))
	{
		BatchPage *page = dlist_container(BatchPage, bucket_link, iter.cur);

		if (page->for_new_tuples != for_new_tuples ||
			!RelFileLocatorEquals(page->locator, *locator))
			continue;

		if (!may_keep && !is_sparse(page))
		{
			batch_write(page);
			may_keep = true;
		}
		else if (!page->moved_past)
		{
			page->moved_past = true;
			nmoved_past++;
		}
	}
}

/* Add a page that find_page() did not find. */
static BatchPage *
pin_page(Relation rel, BlockNumber block, bool for_new_tuples)
{
	const RelFileLocator *locator = RelationGetLocator(rel);
	BatchPage *page;

	Assert(find_page(rel, block, for_new_tuples) == NULL);

	if (batch_npages > 0)
	{
		move_past(locator, for_new_tuples);
		write_reserve_many_pages();
	}
	page = MemoryContextAlloc(TopTransactionContext, sizeof(BatchPage));
	page->buffer = pins_keep(rel, block);
	page->locator = *locator;
	page->block = block;
	page->for_new_tuples = for_new_tuples;
	page->moved_past = page->may_stall = false;
	page->in_doubt = InvalidOffsetNumber;
	page->nchanges = 0;
	dlist_push_tail(bucket_of(locator), &page->bucket_link);
	dlist_push_tail(&pages_by_age, &page->age_link);
	batch_npages++;
	unsettled = true;

	return recent[for_new_tuples] = page;
}

BatchPage *
batch_get_page(Relation rel, BlockNumber block, bool for_new_tuples)
{
	BatchPage *page = find_page(rel, block, for_new_tuples);

	return page ? page : pin_page(rel, block, for_new_tuples);
}

void
batch_restore_cmin(const BatchPage *page, OffsetNumber offset, int count, CommandId cid)
{
	LockBuffer(page->buffer, BUFFER_LOCK_EXCLUSIVE);
	for (int i = offset; i < offset + count; i++)
		tuple_set_cid(own_tuple(BufferGetPage(page->buffer), i), cid, false);
	LockBuffer(page->buffer, BUFFER_LOCK_UNLOCK);
}

static inline bool
extend_change(Change *earlier, const Change *later)
{
	if (earlier->end != later->offset || earlier->op != later->op || earlier->cid != later->cid ||
		earlier->xid != later->xid)
		return false;
	earlier->end = later->end;
	return true;
}

static void
add_change(BatchPage *page, Change change)
{
	for (int i = page->nchanges - 2; i >= 0 && i >= page->nchanges - MERGE_DISTANCE; i--)
	{
		if (extend_change(&page->changes[i], &change))
			return;
	}

	if (page->nchanges == CHANGES_PER_PAGE)
	{
		write_sidecars(&(PageChanges){page->buffer, page->nchanges, page->changes}, 1);
		page->nchanges = 0;
	}
	page->changes[page->nchanges++] = change;
}

static inline void
note_change(BatchPage *page, SidecarOp op, CommandId cid, OffsetNumber offset, int count)
{
	Change change = {GetCurrentTransactionIdIfAny(), cid, offset, offset + count, op};

	if (page->nchanges == 0 || !extend_change(&page->changes[page->nchanges - 1], &change))
		add_change(page, change);
}

void
batch_note(BatchPage *page, SidecarOp op, CommandId cid, OffsetNumber offset, int count)
{
	note_change(page, op, cid, offset, count);
}

BatchPage *
batch_begin_change_on_same_page(Relation rel, ItemPointer tid)
{
	BatchPage *page = recent[false];

	if (page == NULL || !page_is(page, rel, ItemPointerGetBlockNumber(tid)))
		return NULL;
	page->in_doubt = ItemPointerGetOffsetNumber(tid);
	return page;
}

BatchPage *
batch_begin_change(Relation rel, ItemPointer tid)
{
	BatchPage *page = batch_get_page(rel, ItemPointerGetBlockNumber(tid), false);

	page->in_doubt = ItemPointerGetOffsetNumber(tid);
	return page;
}

void
batch_end_change(BatchPage *page, SidecarOp op, CommandId cid, bool changed)
{
	OffsetNumber offset = page->in_doubt;

	Assert(page == recent[false]);
	page->in_doubt = InvalidOffsetNumber;
	if (changed)
		note_change(page, op, cid, offset, 1);
}

void
batch_note_new_tuple(Relation rel, ItemPointer tid, SidecarOp op, CommandId cid)
{
	BlockNumber block = ItemPointerGetBlockNumber(tid);
	OffsetNumber offset = ItemPointerGetOffsetNumber(tid);
	BatchPage *page = find_page(rel, block, true);

	/* A page that we had pinned all along cannot have been rebuilt. */
	if (page == NULL)
	{
		page = pin_page(rel, block, true);
		batch_restore_cmin(page, offset, 1, cid);
	}
	note_change(page, op, cid, offset, 1);
	batch_settle();
}

/* The pages that have not been looked at are the newest. */
static void
write_pages_unfit_for_stall(void)
{
	PageGroup group;

	group.npages = 0;
	for (dlist_node *link = pages_by_age.head.prev; link != &pages_by_age.head;)
	{
		BatchPage *page = dlist_container(BatchPage, age_link, link);
		const Change *first = &page->changes[0];
		bool from_start =
			page->nchanges > 0 && first->op == SIDECAR_INSERT && first->offset == FirstOffsetNumber;

		if (page->may_stall)
			break;
		link = link->prev;
		page->may_stall = true;
		if (copy_stall_would_hold_up_vacuum(page->buffer, from_start ? first->end - 1 : 0))
			group_add(&group, page);
	}
	group_write(&group);
}

/* Write pages until the rest may stay pinned. */
static void
trim_batch(void)
{
	if (!in_statement() || committing)
		batch_flush();
	else if (copy_stall_is_possible())
		write_pages_unfit_for_stall();

	if (nmoved_past >= SIDECAR_MAX_PAGES)
		write_oldest(SIDECAR_MAX_PAGES, true, NULL);

	/* Where they can share a record, many at a time */
	while (batch_npages > 0 && !pins_claim_budget(batch_npages))
	{
		int share = transaction_allows_many_pages() ? batch_npages / 2 + 1 : 1;

		if (nmoved_past >= share)
			write_oldest(share > 1 ? nmoved_past : 1, true, NULL);
		else
			write_oldest(share, false, NULL);
	}
	unsettled = false;
	assert_invariants();
}

void
batch_settle(void)
{
	if (unsettled)
		trim_batch();
}

void
batch_flush_except(const BatchPage *keep)
{
	write_oldest(batch_npages, false, keep);
}

void
batch_flush(void)
{
	if (batch_npages == 1)
		batch_write(oldest_page());
	else if (batch_npages > 1)
		batch_flush_except(NULL);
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
	Assert(batch_npages > 0 && !in_statement());
	assert_invariants();

	if (no_older_snapshot && transaction_sidecar_level() == LEVEL_MINIMAL)
	{
		while (batch_npages > 0)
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
void
batch_abort_subtransaction(SubTransactionId subid)
{
	pins_abort_subtransaction(subid);
	if (batch_npages > 0)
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
	batch_flush();
}

/* After an abort nobody needs the sidecars, and the owner drops the pins. */
void
batch_end_transaction(void)
{
	committing = false;
	pins_end_transaction();
	while (batch_npages > 0)
		forget_page(oldest_page());
}

void
batch_init(void)
{
	for (int i = 0; i < BUCKETS; i++)
		dlist_init(&buckets[i]);
}
