/*-------------------------------------------------------------------------
 *
 * batch.c
 *	  Pages that stay pinned until their sidecars are written.
 *
 * Replay loses a tuple's command id unless a sidecar restores it.  A sidecar for each row would be
 * costly, so the heap hooks only note their changes in the batch, which is this backend's set of
 * changed pages.  To "write" a page here means to write its sidecar and unpin it.
 *
 * The invariant: a page whose WAL lacks a command id is pinned, so that it cannot be evicted and
 * rebuilt without that id.  The pin also prevents pruning, so the noted offsets stay valid.  But a
 * pin can hold up VACUUM, and causes a PANIC if our own backend drops the buffer.  Pins are
 * therefore kept only while one of the hooks in statement.c is running, and will release them.
 *
 * The batch needs no lock.  Callers must hold no buffer lock, because writing a page locks it.  A
 * BatchPage pointer is valid until the next call that can write a page.
 * docs/internals-sidecars.md says when pages are written, and why some functions here combine
 * several steps.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/storage.h"
#include "lib/ilist.h"
#include "miscadmin.h"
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

/* A page with at most this many changed tuples is sparse, and waits to share a record. */
#define SPARSE_TUPLES 24

/* How far back we look for a change to extend.  An update notes its old and new tuple in turn. */
#define MERGE_DISTANCE 3

#define CHANGES_PER_PAGE 120 /* add_change() writes a sidecar early if there are more */

struct BatchPage
{
	RelFileLocator locator;
	BlockNumber block;
	Buffer buffer;
	bool for_new_tuples; /* its kind: pinned for a new tuple, or to change an old one? */
	bool moved_past;	 /* has another page of this relation and kind been pinned since? */
	bool may_stall;		 /* has write_pages_unfit_for_stall() examined it? */

	/*
	 * The tuple that the heap is updating or deleting, or InvalidOffsetNumber.  A call that fails
	 * may have logged a row lock, whose replay erases t_cid, so the tuple then gets a lock's
	 * sidecar.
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

/* The page last used for each kind, or NULL.  The index is for_new_tuples. */
static BatchPage *recent[2];

/* Each page is in the bucket that its relation hashes to, and in pages_by_age, oldest first. */
static dlist_head buckets[BUCKETS];
static dlist_head pages_by_age = DLIST_STATIC_INIT(pages_by_age);

/* How many pages have moved_past set */
static int nmoved_past;

static bool committing; /* has batch_pre_commit() run in this transaction? */

/* Return the list that holds this relation's pages, among those of other relations. */
static dlist_head *
bucket_of(const RelFileLocator *locator)
{
	return &buckets[LocatorNumber(*locator) % BUCKETS];
}

/* Return the page that was pinned first.  The batch must not be empty. */
static BatchPage *
oldest_page(void)
{
	return dlist_container(BatchPage, age_link, pages_by_age.head.next);
}

/* Check that every page is pinned, and that the counters agree with the list. */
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

/* Remove a page from the batch and free its entry.  This does not release the pin. */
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

/* Release a page without writing anything. */
static void
unpin_page(BatchPage *page)
{
	pins_release(page->buffer);
	forget_page(page);
}

/*
 * Return what to write for a page that is about to be released.  That includes a lock on the
 * tuple in doubt, if there is one.
 */
static PageChanges
final_changes(BatchPage *page)
{
	PageChanges result = {page->buffer, page->nchanges, page->changes};

	/* The heap assigns an XID before it logs a lock.  Without an XID, nothing was erased. */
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

/* Write a page's sidecars and release it. */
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

/* Write and release the group's pages, and leave the group empty. */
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

/*
 * Add a page to the group, and write the group if it is full.  The page goes beside the others
 * of its relation, because a record names a relation only once for adjacent blocks.
 */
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

/*
 * Write and release up to "most" pages, oldest first.  Skip "keep", and with only_moved_past
 * also the pages that the statement may still be working on.
 */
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

/* Return the number of pages in the batch. */
int
batch_size(void)
{
	return batch_npages;
}

/* Return the page's buffer, which is pinned but not locked. */
Buffer
batch_page_buffer(const BatchPage *page)
{
	return page->buffer;
}

/* Has a change been noted on this page? */
bool
batch_page_has_changes(const BatchPage *page)
{
	return page->nchanges > 0;
}

/* Is this the given block of the given relation? */
static bool
page_is(const BatchPage *page, Relation rel, BlockNumber block)
{
	return page->block == block && RelFileLocatorEquals(page->locator, *RelationGetLocator(rel));
}

/* Return this block's page and remember it as the most recent of its kind, or return NULL. */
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

/* Has the page so few changed tuples that it should wait to share a record? */
static bool
is_sparse(const BatchPage *page)
{
	int tuples = 0;

	for (int i = 0; i < page->nchanges && tuples <= SPARSE_TUPLES; i++)
		tuples += page->changes[i].end - page->changes[i].offset;
	return tuples <= SPARSE_TUPLES && transaction_allows_many_pages();
}

/*
 * Before we pin another page of this relation and kind, mark the earlier ones as moved past.  A
 * statement usually reads and fills pages in order, so it is unlikely to return to them.  If the
 * batch has HANDFUL_OF_PINS pages already, make room by writing the first that is not sparse.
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

/* Pin a block that is not in the batch and add it.  This can write another page. */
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

/* Return this block's page, pinning it if need be.  Call batch_settle() when done with it. */
BatchPage *
batch_get_page(Relation rel, BlockNumber block, bool for_new_tuples)
{
	BatchPage *page = find_page(rel, block, for_new_tuples);

	return page ? page : pin_page(rel, block, for_new_tuples);
}

/*
 * Give new tuples their command id again, in case their page was evicted and rebuilt before we
 * pinned it.  This needs no WAL of its own, because a sidecar follows if the id matters to a
 * reader.
 */
void
batch_restore_cmin(const BatchPage *page, OffsetNumber offset, int count, CommandId cid)
{
	LockBuffer(page->buffer, BUFFER_LOCK_EXCLUSIVE);
	for (int i = offset; i < offset + count; i++)
		tuple_set_cid(own_tuple(BufferGetPage(page->buffer), i), cid, false);
	LockBuffer(page->buffer, BUFFER_LOCK_UNLOCK);
}

/* Merge the later change into the earlier one if it continues it, and say whether it did. */
static inline bool
extend_change(Change *earlier, const Change *later)
{
	if (earlier->end != later->offset || earlier->op != later->op || earlier->cid != later->cid ||
		earlier->xid != later->xid)
		return false;
	earlier->end = later->end;
	return true;
}

/*
 * Add a change that does not continue the page's last one.  If the page has no room for it,
 * write the earlier changes, and keep the pin.
 */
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

/* Note that the current subtransaction has changed "count" tuples, from "offset" on. */
static inline void
note_change(BatchPage *page, SidecarOp op, CommandId cid, OffsetNumber offset, int count)
{
	Change change = {GetCurrentTransactionIdIfAny(), cid, offset, offset + count, op};

	if (page->nchanges == 0 || !extend_change(&page->changes[page->nchanges - 1], &change))
		add_change(page, change);
}

/* Do note_change() for a caller outside this file. */
void
batch_note(BatchPage *page, SidecarOp op, CommandId cid, OffsetNumber offset, int count)
{
	note_change(page, op, cid, offset, count);
}

/*
 * Do batch_begin_change() if the tuple is on the page of the last update, delete or lock, and else
 * return NULL.  That page is in the batch, so the caller need not ask whether the row gets a
 * sidecar.
 */
BatchPage *
batch_begin_change_on_same_page(Relation rel, ItemPointer tid)
{
	BatchPage *page = recent[false];

	if (page == NULL || !page_is(page, rel, ItemPointerGetBlockNumber(tid)))
		return NULL;
	page->in_doubt = ItemPointerGetOffsetNumber(tid);
	return page;
}

/*
 * Pin the page of a tuple that the heap is about to update or delete, and mark the tuple as in
 * doubt until batch_end_change().
 */
BatchPage *
batch_begin_change(Relation rel, ItemPointer tid)
{
	BatchPage *page = batch_get_page(rel, ItemPointerGetBlockNumber(tid), false);

	page->in_doubt = ItemPointerGetOffsetNumber(tid);
	return page;
}

/* The heap call has returned: clear in_doubt, and note the change if the heap made it. */
void
batch_end_change(BatchPage *page, SidecarOp op, CommandId cid, bool changed)
{
	OffsetNumber offset = page->in_doubt;

	Assert(page == recent[false]);
	page->in_doubt = InvalidOffsetNumber;
	if (changed)
		note_change(page, op, cid, offset, 1);
}

/* Note a tuple that the heap has just stored, and call batch_settle(). */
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

/*
 * Write the pages that would hold up VACUUM if the running COPY stalled (see copy_stall.c).  Each
 * page is examined once, so we go from the newest back to the first that has been examined.
 */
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

/*
 * Write pages until the batch is within its limits.  No page may stay outside a statement hook or
 * after batch_pre_commit(), because nothing would come later to write it.
 */
static void
trim_batch(void)
{
	if (!in_statement() || committing)
		batch_flush();
	else if (copy_stall_is_possible())
		write_pages_unfit_for_stall();

	if (nmoved_past >= SIDECAR_MAX_PAGES)
		write_oldest(SIDECAR_MAX_PAGES, true, NULL);

	/*
	 * Get within the pins that pins.c allows.  Write over half at once if they can share records.
	 */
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

/* Enforce the limits on the batch at the end of a heap hook, which may have exceeded them. */
void
batch_settle(void)
{
	if (unsettled)
		trim_batch();
}

/* Write and release every page but "keep", which may be NULL. */
void
batch_flush_except(const BatchPage *keep)
{
	write_oldest(batch_npages, false, keep);
}

/* Write and release every page. */
void
batch_flush(void)
{
	if (batch_npages == 1)
		batch_write(oldest_page());
	else if (batch_npages > 1)
		batch_flush_except(NULL);
}

/*
 * Empty the batch, because the outermost statement is returning.  no_older_snapshot says that no
 * snapshot taken so far can be used again.  To every later command, the real command ids and 0
 * then both mean "earlier", so level minimal writes nothing.  Do not call this with an empty
 * batch: asking for the level would freeze the settings of a transaction that only reads.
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

		/*
		 * The next statement must have a later command id.  The server does not advance the
		 * counter if the client leaves RETURNING rows unfetched.
		 */
		CommandCounterIncrement();
	}
	else
		batch_flush();
}

/*
 * Release, unwritten, the pages of files that the aborting subtransaction created.  The abort
 * record is in the WAL already, so a standby has removed those files, and a sidecar for one of
 * them would stop replay.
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
 * Write the batch when a subtransaction aborts.  An aborted change still needs its sidecar: it may
 * have turned the cmin of a tuple that the parent inserted into a combo id, which replay would
 * lose.
 */
void
batch_abort_subtransaction(SubTransactionId subid)
{
	dlist_iter iter;

	pins_abort_subtransaction(subid);

	/* From PostgreSQL 19 on, an error can leave a page locked if only the batch has it pinned. */
	dlist_foreach(iter, &pages_by_age)
		UnlockBufferAfterError(dlist_container(BatchPage, age_link, iter.cur)->buffer);

	if (batch_size() > 0)
	{
		unpin_doomed_pages();
		batch_flush();
	}
}

/*
 * Write the batch before the commit record.  It can have pages if a procedure commits in the
 * middle of a statement.  Later changes, as by another library's commit callback, are written at
 * once.
 */
void
batch_pre_commit(void)
{
	committing = true;
	batch_flush();
}

/*
 * Forget the batch.  Pages are left only after an abort, when nobody needs their sidecars and
 * the resource owner drops their pins.
 */
void
batch_end_transaction(void)
{
	committing = false;
	pins_end_transaction();
	while (batch_npages > 0)
		forget_page(oldest_page());
}

/* Set up the empty batch when the library is loaded. */
void
batch_init(void)
{
	for (int i = 0; i < BUCKETS; i++)
		dlist_init(&buckets[i]);
}
