/*-------------------------------------------------------------------------
 *
 * budget.h
 *	  How many pages this backend may keep pinned.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_BUDGET_H
#define REMOTE_WAL_SIDECAR_BUDGET_H

/* Pins that a statement may hold without anybody minding */
#define HANDFUL_OF_PINS 4

#define MAX_BATCH_PAGES 1024

extern void budget_init(void);
extern bool budget_claim(int pins);
extern void budget_release(void);

#endif
