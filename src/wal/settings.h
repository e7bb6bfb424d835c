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

extern void wal_settings_init(const char *refusal);
extern void wal_settings_end_transaction(void);
extern WalSettings wal_settings_peek(void);
extern const WalSettings *transaction_wal_settings(void);
extern SidecarLevel transaction_sidecar_level(void);
extern bool transaction_allows_many_pages(void);

#endif
