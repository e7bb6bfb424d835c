/*-------------------------------------------------------------------------
 *
 * tuple_cid.h
 *	  The two header fields that replay loses: t_cid and the combo flag.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_TUPLE_CID_H
#define REMOTE_WAL_WAL_TUPLE_CID_H

#include "access/htup_details.h"
#include "storage/bufpage.h"

/* The tuple at this offset of a heap page, or NULL if there is none */
static inline HeapTupleHeader
tuple_at(Page page, OffsetNumber offset)
{
	ItemId item;

	if (offset < FirstOffsetNumber || offset > PageGetMaxOffsetNumber(page))
		return NULL;
	item = PageGetItemId(page, offset);
	return ItemIdIsNormal(item) ? (HeapTupleHeader) PageGetItem(page, item) : NULL;
}

/* The same, for a tuple that cannot have gone: our running transaction changed it. */
static inline HeapTupleHeader
own_tuple(Page page, OffsetNumber offset)
{
	Assert(tuple_at(page, offset) != NULL);
	return (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset));
}

static inline bool
tuple_is_combo(HeapTupleHeader tuple)
{
	return (tuple->t_infomask & HEAP_COMBOCID) != 0;
}

/* Unlike HeapTupleHeaderSetCmax(), this takes whatever the field held before. */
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
