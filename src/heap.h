/*-------------------------------------------------------------------------
 *
 * heap.h
 *	  The heap hooks, which learn which tuples a statement changes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_HEAP_H
#define REMOTE_WAL_HEAP_H

extern const char *heap_hooks_init(void);

#endif
