/*-------------------------------------------------------------------------
 *
 * tuple_cid.h
 *	  The two header fields that replay loses: t_cid and the combo flag.
 *
 * These functions find a tuple on a heap page, and read or set those fields.  They take no lock.
 * The caller must keep the page from being pruned meanwhile, and must hold the page's exclusive
 * lock to change a tuple.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_TUPLE_CID_H
#define REMOTE_WAL_WAL_TUPLE_CID_H

#include "access/htup_details.h"
#include "storage/bufpage.h"

/* Return the tuple at this offset of a heap page, or NULL if there is none. */
static inline HeapTupleHeader
tuple_at(Page page, OffsetNumber offset)
{
	ItemId item;

	if (offset < FirstOffsetNumber || offset > PageGetMaxOffsetNumber(page))
		return NULL;
	item = PageGetItemId(page, offset);
	return ItemIdIsNormal(item) ? (HeapTupleHeader) PageGetItem(page, item) : NULL;
}

/* Like tuple_at(), for a tuple that must exist because our running transaction changed it. */
static inline HeapTupleHeader
own_tuple(Page page, OffsetNumber offset)
{
	Assert(tuple_at(page, offset) != NULL);
	return (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset));
}

/* Is the tuple's t_cid a combo id? */
static inline bool
tuple_is_combo(HeapTupleHeader tuple)
{
	return (tuple->t_infomask & HEAP_COMBOCID) != 0;
}

/*
 * Set t_cid and the combo flag.  Unlike HeapTupleHeaderSetCmax(), this asserts nothing
 * about what the header held before.
 */
static inline void
tuple_set_cid(HeapTupleHeader tuple, CommandId t_cid, bool combo)
{
	tuple->t_choice.t_heap.t_field3.t_cid = t_cid;
	if (combo)
		tuple->t_infomask |= HEAP_COMBOCID;
	else
		tuple->t_infomask &= ~HEAP_COMBOCID;
}

/* Does xmax name an update or a delete, as opposed to a lock or nothing? */
static inline bool
tuple_has_updater(HeapTupleHeader tuple)
{
	return !(tuple->t_infomask & HEAP_XMAX_INVALID) && !HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_infomask);
}

#endif
