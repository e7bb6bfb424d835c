/*-------------------------------------------------------------------------
 *
 * compat.h
 *	  Every difference between PostgreSQL 15, 16, 17 and 18.
 *
 * The rest of the code is written for the newest server.  Where that has a name for a
 * thing, the older servers get the same name here.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMPAT_H
#define REMOTE_WAL_COMPAT_H

#if PG_VERSION_NUM < 150001 || PG_VERSION_NUM >= 190000
#error "remote_wal supports PostgreSQL 15.1 to 18"
#endif

#include "storage/proc.h"
#include "utils/wait_event.h"

#if PG_VERSION_NUM >= 160000

#include "storage/relfilelocator.h"

#define RelationGetLocator(rel) (&(rel)->rd_locator)
#define RelationFileSubid(rel) ((rel)->rd_firstRelfilelocatorSubid)
#define NewCidGetLocator(xlrec) ((xlrec)->target_locator)
#define BlockLocator(block) ((block)->rlocator)
#define LocatorTablespace(locator) ((locator).spcOid)
#define LocatorDatabase(locator) ((locator).dbOid)
#define LocatorNumber(locator) ((locator).relNumber)
#define function_aclcheck(oid, role, mode) object_aclcheck(ProcedureRelationId, oid, role, mode)
#define schema_aclcheck(oid, role, mode) object_aclcheck(NamespaceRelationId, oid, role, mode)
#define JumbleQueryWithText(query, text) JumbleQuery(query)
#define QUERY_ID_HEADER "nodes/queryjumble.h"
#define RELFILENUMBER_MAP_HEADER "utils/relfilenumbermap.h"

/* The server's lists in shared memory are circular, and their head is a node like the others. */
typedef dlist_node SharedLink;

#define SharedListHead(list) (&(list)->head)
#define SharedLinkIsDetached(link) dlist_node_is_detached(link)
#define SharedLinkInsertAfter(after, link) dlist_insert_after(after, link)
#define SharedLinkDelete(link) dlist_delete_thoroughly(link)

#else

#include "replication/walsender_private.h"
#include "storage/relfilenode.h"

typedef RelFileNode RelFileLocator;
typedef bool TU_UpdateIndexes;

#define RelFileLocatorEquals(a, b) RelFileNodeEquals(a, b)
#define RelidByRelfilenumber(spc, number) RelidByRelfilenode(spc, number)
#define RelationGetLocator(rel) (&(rel)->rd_node)
#define RelationFileSubid(rel) ((rel)->rd_firstRelfilenodeSubid)
#define NewCidGetLocator(xlrec) ((xlrec)->target_node)
#define BlockLocator(block) ((block)->rnode)
#define LocatorTablespace(locator) ((locator).spcNode)
#define LocatorDatabase(locator) ((locator).dbNode)
#define LocatorNumber(locator) ((locator).relNode)
#define function_aclcheck(oid, role, mode) pg_proc_aclcheck(oid, role, mode)
#define schema_aclcheck(oid, role, mode) pg_namespace_aclcheck(oid, role, mode)
#define relation_set_new_filelocator relation_set_new_filenode
#define JumbleQueryWithText(query, text) JumbleQuery(query, text)
#define QUERY_ID_HEADER "utils/queryjumble.h"
#define RELFILENUMBER_MAP_HEADER "utils/relfilenodemap.h"

typedef SHM_QUEUE SharedLink;

#define SharedListHead(list) (list)
#define SharedLinkIsDetached(link) SHMQueueIsDetached(link)
#define SharedLinkInsertAfter(after, link) SHMQueueInsertAfter(after, link)
#define SharedLinkDelete(link) SHMQueueDelete(link)

/* 15 expects a library to export everything; ours hides what it can. */
#undef PGDLLEXPORT
#define PGDLLEXPORT __attribute__((visibility("default")))

extern PGDLLEXPORT void _PG_init(void);

#endif

#if PG_VERSION_NUM >= 170000
#define MyLocalTransactionId (MyProc->vxid.lxid)
#define HoldsLock(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define MyLocalTransactionId (MyProc->lxid)
#define HoldsLock(tag, mode) LockHeldByMe(tag, mode)
#define INVALID_PROC_NUMBER InvalidBackendId
#define MyProcNumber (MyProc->pgprocno)
#define WaitEventExtensionNew(name) PG_WAIT_EXTENSION
#endif

#if PG_VERSION_NUM >= 180000
#define EXECUTOR_RUN_PARAMS QueryDesc *queryDesc, ScanDirection direction, uint64 count
#define EXECUTOR_RUN_ARGS queryDesc, direction, count
#define FastPathGroupBits(proc, group) ((proc)->fpLockBits[group])
#else
#define EXECUTOR_RUN_PARAMS                                                                        \
	QueryDesc *queryDesc, ScanDirection direction, uint64 count, bool execute_once
#define EXECUTOR_RUN_ARGS queryDesc, direction, count, execute_once
#define FastPathGroupBits(proc, group) ((proc)->fpLockBits)
#define F_PG_GET_SEQUENCE_DATA InvalidOid
#define ReorderBufferAllocChange(reorder) ReorderBufferGetChange(reorder)
#define FastPathLockGroupsPerBackend 1
#define FP_LOCK_SLOTS_PER_GROUP FP_LOCK_SLOTS_PER_BACKEND
#endif

/* From 17 on, a backend reads ahead only with what is left of its share of pins. */
#if PG_VERSION_NUM >= 180000
#define ShareOfPins() ((int) GetPinLimit())
#elif PG_VERSION_NUM >= 170000
#define ShareOfPins() (NBuffers / (MaxBackends + NUM_AUXILIARY_PROCS))
#else
#define ShareOfPins() PG_INT32_MAX
#endif

/* The flag that says whether any standby is named changed its form in a minor release. */
#ifdef SYNC_STANDBY_DEFINED
#define SyncStandbysAreDefined() ((WalSndCtl->sync_standbys_status & SYNC_STANDBY_DEFINED) != 0)
#else
#define SyncStandbysAreDefined() (WalSndCtl->sync_standbys_defined)
#endif

/* 15's PG_FUNCTION_INFO_V1 does not export the function itself. */
#define SQL_FUNCTION(name)                                                                         \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                                               \
	PG_FUNCTION_INFO_V1(name)

#endif
