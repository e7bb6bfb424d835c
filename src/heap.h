/*-------------------------------------------------------------------------
 *
 * heap.h
 *	  Wrappers around the heap's callbacks, which learn what changed.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_HEAP_H
#define REMOTE_WAL_HEAP_H

extern const char *heap_hooks_init(void);

#endif
