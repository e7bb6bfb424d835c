/*-------------------------------------------------------------------------
 *
 * row_wait.h
 *	  Letting go of the batch before a wait for a row.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_ROW_WAIT_H
#define REMOTE_WAL_SIDECAR_ROW_WAIT_H

#include "sidecar/batch.h"

extern void row_wait_with_sidecar(const BatchPage *page, OffsetNumber offset);
extern void row_wait_without_sidecar(Relation rel, ItemPointer tid);
extern void row_wait_newer_versions(Relation rel, ItemPointer tid);

#endif
