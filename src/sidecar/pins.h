/*-------------------------------------------------------------------------
 *
 * pins.h
 *	  Taking, listing and limiting the buffer pins that we add to the server's.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_PINS_H
#define REMOTE_WAL_SIDECAR_PINS_H

#include "storage/block.h"
#include "storage/buf.h"
#include "utils/relcache.h"

/* How many pins a backend may keep without borrowing from the common pool (see pins.c) */
#define HANDFUL_OF_PINS 4

/* The upper limit of remote_wal.batch_pages */
#define MAX_BATCH_PAGES 1024

/* An entry in a backend's list of kept pins.  The relation is only for the log of a deadlock. */
typedef struct KeptPin
{
	Buffer buffer;
	Oid relid;
} KeptPin;

extern void pins_init(void);
extern bool pins_claim_budget(int pins);
extern void pins_return_budget(void);
extern Buffer pins_read(Relation rel, BlockNumber block);
extern Buffer pins_keep(Relation rel, BlockNumber block);
extern void pins_release(Buffer buffer);
extern Buffer pins_keep_speculative(Relation rel, BlockNumber block);
extern void pins_release_speculative(Buffer buffer);
extern void pins_abort_subtransaction(SubTransactionId subid);
extern void pins_end_transaction(void);

/* For the background worker's search for deadlocks */
extern int pins_of_backend(int proc_number, const volatile KeptPin **pins);
extern void pins_wake_worker_at_next(void);
extern bool pins_will_wake_worker(void);

#endif
