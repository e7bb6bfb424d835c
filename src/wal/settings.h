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
	WalSettings mode;
	bool is_fixed;
	bool many_pages;
} TransactionLevel;

extern TransactionLevel transaction_level;

extern void wal_settings_init(const char *refusal);
extern void wal_settings_freeze(void);
extern void wal_settings_end_transaction(void);

/* The first call in a transaction decides, and may read the catalogs. */
static inline const WalSettings *
transaction_wal_settings(void)
{
	if (unlikely(!transaction_level.is_fixed))
		wal_settings_freeze();
	return &transaction_level.mode;
}

static inline bool
wal_settings_are_frozen(void)
{
	return transaction_level.is_fixed;
}

static inline SidecarLevel
transaction_sidecar_level(void)
{
	return transaction_wal_settings()->level;
}

/* May a record name several pages?  A standby with 0.1.0 would stop at one. */
static inline bool
transaction_allows_many_pages(void)
{
	Assert(transaction_level.is_fixed);
	return transaction_level.many_pages;
}

#endif
