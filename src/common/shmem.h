/*-------------------------------------------------------------------------
 *
 * shmem.h
 *	  Shared memory for the parts that need some.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_SHMEM_H
#define REMOTE_WAL_COMMON_SHMEM_H

typedef struct ShmemArea
{
	const char *name;
	Size (*size)(void);
	void (*attach)(void *memory, bool found); /* the memory is zeroed if it is new */
	struct ShmemArea *next;
} ShmemArea;

extern void shmem_register(ShmemArea *area);

#endif
