/*-------------------------------------------------------------------------
 *
 * pins.h
 *	  The pins that we take and the server would not.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_PINS_H
#define REMOTE_WAL_SIDECAR_PINS_H

#include "storage/block.h"
#include "storage/buf.h"
#include "utils/relcache.h"

/* Pins that a statement may hold without anybody minding */
#define HANDFUL_OF_PINS 4

#define MAX_BATCH_PAGES 1024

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

/* For the worker */
extern int pins_of_backend(int proc_number, const volatile KeptPin **pins);
extern void pins_wake_worker_at_next(void);
extern bool pins_will_wake_worker(void);

#endif
