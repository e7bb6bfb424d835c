/*-------------------------------------------------------------------------
 *
 * batch.h
 *	  Pages that stay pinned until their sidecars are written.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_BATCH_H
#define REMOTE_WAL_SIDECAR_BATCH_H

#include "access/xact.h"
#include "lib/ilist.h"
#include "utils/rel.h"

#include "compat.h"
#include "sidecar/write.h"

#define CHANGES_PER_PAGE 120

typedef struct BatchPage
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
} BatchPage;

/* Like BatchPage, this is private to batch.c and the inline functions below. */
typedef struct Batch
{
	int npages;
	bool unsettled;		  /* has a page been pinned since the budget was asked? */
	BatchPage *recent[2]; /* the last page used, by for_new_tuples; or NULL */
} Batch;

extern Batch batch;

extern void batch_init(void);

/* For the heap callbacks, each of which ends with batch_settle() */
extern BatchPage *batch_find(Relation rel, BlockNumber block, bool for_new_tuples);
extern BatchPage *batch_pin(Relation rel, BlockNumber block, bool for_new_tuples);
extern void batch_add_change(BatchPage *page, Change change);
extern void batch_write(BatchPage *page);
extern void batch_trim(void);
extern void batch_flush_except(const BatchPage *keep);
extern void batch_flush(void);

/* For the statement and transaction hooks */
extern void batch_end_statement(bool no_older_snapshot);
extern void batch_abort_subtransaction(SubTransactionId subid);
extern void batch_pre_commit(void);
extern void batch_end_transaction(void);

/* The rest is all that most rows of a bulk write cost. */

static inline int
batch_size(void)
{
	return batch.npages;
}

static inline Buffer
batch_page_buffer(const BatchPage *page)
{
	return page->buffer;
}

static inline bool
batch_page_has_changes(const BatchPage *page)
{
	return page->nchanges > 0;
}

/* Name the tuple that the heap is about to work on; InvalidOffsetNumber when it has. */
static inline void
batch_page_set_in_doubt(BatchPage *page, OffsetNumber offset)
{
	page->in_doubt = offset;
}

static inline bool
batch_page_is(const BatchPage *page, Relation rel, BlockNumber block)
{
	return page->block == block && RelFileLocatorEquals(page->locator, *RelationGetLocator(rel));
}

static inline bool
batch_page_is_recent(const BatchPage *page, bool for_new_tuples)
{
	return batch.recent[for_new_tuples] == page;
}

/* The page, if the last change of this kind was on it too */
static inline BatchPage *
batch_recent(Relation rel, BlockNumber block, bool for_new_tuples)
{
	BatchPage *page = batch.recent[for_new_tuples];

	return page && batch_page_is(page, rel, block) ? page : NULL;
}

static inline bool
change_continues(const Change *earlier, Change later)
{
	return earlier->end == later.offset && earlier->op == later.op && earlier->cid == later.cid &&
		   earlier->xid == later.xid;
}

/* The current subtransaction has changed "count" tuples, from "offset" on. */
static inline void
batch_note(BatchPage *page, SidecarOp op, CommandId cid, OffsetNumber offset, int count)
{
	Change change = {GetCurrentTransactionIdIfAny(), cid, offset, offset + count, op};

	if (likely(page->nchanges > 0 && change_continues(&page->changes[page->nchanges - 1], change)))
		page->changes[page->nchanges - 1].end = change.end;
	else if (page->nchanges < 2)
		page->changes[page->nchanges++] = change;
	else
		batch_add_change(page, change);
}

/* A heap call may pin what it needs.  Afterwards, keep what we can afford. */
static inline void
batch_settle(void)
{
	if (unlikely(batch.unsettled))
		batch_trim();
}

#endif
