/*-------------------------------------------------------------------------
 *
 * settings.h
 *	  The settings that say what is written, and their values for this transaction.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_SETTINGS_H
#define REMOTE_WAL_WAL_SETTINGS_H

#include "wal/writers.h"

/* Private to level.c and the inline functions below */
typedef struct TransactionLevel
{
	CaptureMode mode;
	bool is_fixed;
	bool many_pages;
} TransactionLevel;

extern TransactionLevel transaction_level;

extern void level_init(const char *refusal);
extern void level_fix(void);
extern void level_end_transaction(void);

/* The first call in a transaction decides, and may read the catalogs. */
static inline const CaptureMode *
mode_of_transaction(void)
{
	if (unlikely(!transaction_level.is_fixed))
		level_fix();
	return &transaction_level.mode;
}

static inline bool
level_is_fixed(void)
{
	return transaction_level.is_fixed;
}

static inline SidecarLevel
level_of_transaction(void)
{
	return mode_of_transaction()->level;
}

/* May a record name several pages?  A standby with 0.1.0 would stop at one. */
static inline bool
level_allows_many_pages(void)
{
	Assert(transaction_level.is_fixed);
	return transaction_level.many_pages;
}

#endif
