/*-------------------------------------------------------------------------
 *
 * compat.h
 *	  Every difference between PostgreSQL 15 to 19.
 *
 * The rest of the code is written for the newest server.  Where that has a name for a
 * thing, the older servers get the same name here.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMPAT_H
#define REMOTE_WAL_COMPAT_H

#if PG_VERSION_NUM < 150001 || PG_VERSION_NUM >= 200000
#error "remote_wal supports PostgreSQL 15.1 to 19"
#endif

#include "access/xlogreader.h"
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
#define database_aclcheck(oid, role, mode) object_aclcheck(DatabaseRelationId, oid, role, mode)
#define database_ownercheck(oid, role) object_ownercheck(DatabaseRelationId, oid, role)
#define FindSetting(name) find_option(name, false, false, ERROR)
#define FreeLongOption(name, value) ((void) 0)
#define schema_aclcheck(oid, role, mode) object_aclcheck(NamespaceRelationId, oid, role, mode)
#define JumbleQueryWithText(query, text) JumbleQuery(query)
#define SortedDatumCopy(sort, value, isnull)                                                       \
	tuplesort_getdatum(sort, true, true, value, isnull, NULL)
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
#include "utils/guc_tables.h"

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
#define database_aclcheck(oid, role, mode) pg_database_aclcheck(oid, role, mode)
#define database_ownercheck(oid, role) pg_database_ownercheck(oid, role)
#define FreeLongOption(name, value) (free(name), free(value))
#define schema_aclcheck(oid, role, mode) pg_namespace_aclcheck(oid, role, mode)
#define relation_set_new_filelocator relation_set_new_filenode
#define JumbleQueryWithText(query, text) JumbleQuery(query, text)
#define SortedDatumCopy(sort, value, isnull) tuplesort_getdatum(sort, true, value, isnull, NULL)
#define QUERY_ID_HEADER "utils/queryjumble.h"
#define RELFILENUMBER_MAP_HEADER "utils/relfilenodemap.h"

typedef SHM_QUEUE SharedLink;

#define SharedListHead(list) (list)
#define SharedLinkIsDetached(link) SHMQueueIsDetached(link)
#define SharedLinkInsertAfter(after, link) SHMQueueInsertAfter(after, link)
#define SharedLinkDelete(link) SHMQueueDelete(link)

/* Return the record of a setting that is known to exist.  15 keeps find_option() to itself. */
static inline struct config_generic *
FindSetting(const char *name)
{
	struct config_generic **setting = get_guc_variables();

	while (strcmp((*setting)->name, name) != 0)
		setting++;
	return *setting;
}

/* 15 expects a library to export everything; ours hides what it can. */
#undef PGDLLEXPORT
#define PGDLLEXPORT __attribute__((visibility("default")))

extern PGDLLEXPORT void _PG_init(void);

#endif

#if PG_VERSION_NUM >= 170000
#define MyLocalTransactionId (MyProc->vxid.lxid)
#define HoldsLock(tag, mode) LockHeldByMe(tag, mode, false)
#define F_EMIT_TEXT_MESSAGE F_PG_LOGICAL_EMIT_MESSAGE_BOOL_TEXT_TEXT_BOOL
#define F_EMIT_BYTEA_MESSAGE F_PG_LOGICAL_EMIT_MESSAGE_BOOL_TEXT_BYTEA_BOOL
#else
#define MyLocalTransactionId (MyProc->lxid)
#define HoldsLock(tag, mode) LockHeldByMe(tag, mode)
#define F_EMIT_TEXT_MESSAGE F_PG_LOGICAL_EMIT_MESSAGE_BOOL_TEXT_TEXT
#define F_EMIT_BYTEA_MESSAGE F_PG_LOGICAL_EMIT_MESSAGE_BOOL_TEXT_BYTEA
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

#if PG_VERSION_NUM >= 190000

typedef uint32 InsertOptions;
typedef uint64 BufferState;

#define TUPLE_DELETE_PARAMS                                                                        \
	Relation rel, ItemPointer tid, CommandId cid, uint32 options, Snapshot snapshot,               \
		Snapshot crosscheck, bool wait, TM_FailureData *tmfd
#define TUPLE_DELETE_ARGS(wait) rel, tid, cid, options, snapshot, crosscheck, wait, tmfd
#define TryDeleteTuple(rel, tid, cid, tmfd)                                                        \
	table_tuple_delete(rel, tid, cid, 0, SnapshotAny, InvalidSnapshot, false, tmfd)
#define TUPLE_UPDATE_PARAMS                                                                        \
	Relation rel, ItemPointer otid, TupleTableSlot *slot, CommandId cid, uint32 options,           \
		Snapshot snapshot, Snapshot crosscheck, bool wait, TM_FailureData *tmfd,                   \
		LockTupleMode *lockmode, TU_UpdateIndexes *update_indexes
#define TUPLE_UPDATE_ARGS                                                                          \
	rel, otid, slot, cid, options, snapshot, crosscheck, wait, tmfd, lockmode, update_indexes
#define PLANNER_PARAMS                                                                             \
	Query *parse, const char *query_string, int cursorOptions, ParamListInfo boundParams,          \
		ExplainState *es
#define PLANNER_ARGS parse, query_string, cursorOptions, boundParams, es
#define FindEnumSetting(name) (&FindSetting(name)->_enum)
#define SEQUENCE_XLOG_HEADER "commands/sequence_xlog.h"
#define SessionOrigin() (replorigin_xact_state.origin)
#define SlotActivePid(slot)                                                                        \
	((slot)->active_proc == INVALID_PROC_NUMBER ? 0 : GetPGProcByNumber((slot)->active_proc)->pid)
#define UnlockBufferHeader(header, state) UnlockBufHdr(header)
#define NameLWLockTranche(id, name) ((void) 0)
#define FindNextRecord(state, start, why) XLogFindNextRecord(state, start, why)

/*
 * Here ReadRecentBuffer() raises the usage count, which would make a page look used.  So we
 * report a miss, and the caller pins the page in the ordinary way.
 */
#define PinRecentBufferQuietly(locator, block, buffer) false

/*
 * From 19 on, an error does not release page locks at once.  Each stays until a resource owner
 * drops a pin on that page, so we must unlock a page that only we have pinned.  Unlocking
 * resumes interrupts, but the error has reset the count of holds, so we hold them again first.
 */
#define UnlockBufferAfterError(buffer)                                                             \
	do                                                                                             \
	{                                                                                              \
		if (BufferIsLockedByMe(buffer))                                                            \
		{                                                                                          \
			HOLD_INTERRUPTS();                                                                     \
			UnlockBuffer(buffer);                                                                  \
		}                                                                                          \
	} while (0)

#else

typedef int InsertOptions;
typedef uint32 BufferState;

#define TUPLE_DELETE_PARAMS                                                                        \
	Relation rel, ItemPointer tid, CommandId cid, Snapshot snapshot, Snapshot crosscheck,          \
		bool wait, TM_FailureData *tmfd, bool changingPart
#define TUPLE_DELETE_ARGS(wait) rel, tid, cid, snapshot, crosscheck, wait, tmfd, changingPart
#define TryDeleteTuple(rel, tid, cid, tmfd)                                                        \
	table_tuple_delete(rel, tid, cid, SnapshotAny, InvalidSnapshot, false, tmfd, false)
#define TUPLE_UPDATE_PARAMS                                                                        \
	Relation rel, ItemPointer otid, TupleTableSlot *slot, CommandId cid, Snapshot snapshot,        \
		Snapshot crosscheck, bool wait, TM_FailureData *tmfd, LockTupleMode *lockmode,             \
		TU_UpdateIndexes *update_indexes
#define TUPLE_UPDATE_ARGS                                                                          \
	rel, otid, slot, cid, snapshot, crosscheck, wait, tmfd, lockmode, update_indexes
#define PLANNER_PARAMS                                                                             \
	Query *parse, const char *query_string, int cursorOptions, ParamListInfo boundParams
#define PLANNER_ARGS parse, query_string, cursorOptions, boundParams
#define FindEnumSetting(name) ((struct config_enum *) FindSetting(name))
#define GetRelationIncludedPublications(relid) GetRelationPublications(relid)
#define GetRelationExcludedPublications(relid) NIL
#define SEQUENCE_XLOG_HEADER "commands/sequence.h"
#define SessionOrigin() replorigin_session_origin
#define SlotActivePid(slot) ((slot)->active_pid)
#define UnlockBufferHeader(header, state) UnlockBufHdr(header, state)
#define NameLWLockTranche(id, name) LWLockRegisterTranche(id, name)
#define PinRecentBufferQuietly(locator, block, buffer)                                             \
	ReadRecentBuffer(locator, MAIN_FORKNUM, block, buffer)
#define UnlockBufferAfterError(buffer) ((void) 0)

#define InvalidReplOriginId InvalidRepOriginId
#define ReplOriginId RepOriginId
#define T_RepackStmt T_ClusterStmt
#define PG_SIG_IGN SIG_IGN
#define LWLockNewTrancheId(name) LWLockNewTrancheId()
#define FindNextRecord(state, start, why)                                                          \
	(*(why) = (state)->errormsg_buf, XLogFindNextRecord(state, start))

#endif

/*
 * How many buffers a backend may pin.  From 17 on, it reads ahead only with what is left of
 * this share, so we must not use all of it.  15 has no such limit.  16 applies one only to how many
 * blocks it adds to a file at once, and we do not hold back for that.
 */
#if PG_VERSION_NUM >= 180000
#define ShareOfPins() ((int) GetPinLimit())
#elif PG_VERSION_NUM >= 170000
#define ShareOfPins() (NBuffers / (MaxBackends + NUM_AUXILIARY_PROCS))
#else
#define ShareOfPins() PG_INT32_MAX
#endif

/*
 * The flag that says whether synchronous_standby_names is set changed its form in a minor
 * release.  The new form has a third state, which lasts from the server's start until the
 * checkpointer has first set the flag.  Both of these tests are false in that state.
 */
#ifdef SYNC_STANDBY_DEFINED
#define SyncStandbysAreDefined() ((WalSndCtl->sync_standbys_status & SYNC_STANDBY_DEFINED) != 0)
#define SyncStandbysAreKnownAbsent()                                                               \
	((WalSndCtl->sync_standbys_status & (SYNC_STANDBY_INIT | SYNC_STANDBY_DEFINED)) ==             \
	 SYNC_STANDBY_INIT)
#else
#define SyncStandbysAreDefined() (WalSndCtl->sync_standbys_defined)
#define SyncStandbysAreKnownAbsent() (!WalSndCtl->sync_standbys_defined)
#endif

/*
 * Declare a SQL-callable function.  15's PG_FUNCTION_INFO_V1 does not export the function
 * itself.
 */
#define SQL_FUNCTION(name)                                                                         \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                                               \
	PG_FUNCTION_INFO_V1(name)

#endif
