/*-------------------------------------------------------------------------
 *
 * redirect.c
 *	  Plans for remote_wal.sequence_sync = immediate.
 *
 * Each nextval() call and identity default is wrapped in remote_wal.durable()
 * before the query is planned.  The original node stays inside, so values and
 * permission checks are the server's own.  Only plans change; nothing stored does.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/syscache.h"

#include "sequence/mode.h"
#include "sequence/redirect.h"

static planner_hook_type next_planner;
static needs_fmgr_hook_type prev_needs_fmgr_hook;

static bool planning_immediate;

static bool
is_draw(const Node *node)
{
	return IsA(node, NextValueExpr) ||
		   (IsA(node, FuncExpr) && ((const FuncExpr *) node)->funcid == F_NEXTVAL);
}

static bool
contains_draw(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, contains_draw, context, 0);
	return is_draw(node) || expression_tree_walker(node, contains_draw, context);
}

/* An expression for the sequence, or 0 if it cannot be evaluated twice */
static Node *
sequence_of(Node *draw)
{
	Oid relid = InvalidOid;

	if (IsA(draw, NextValueExpr))
		relid = ((NextValueExpr *) draw)->seqid;
	else
	{
		Node *arg = linitial(((FuncExpr *) draw)->args);

		if (IsA(arg, Const) || IsA(arg, Var) ||
			(IsA(arg, Param) && ((Param *) arg)->paramkind == PARAM_EXTERN))
			return copyObjectImpl(arg);
	}
	return (Node *) makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid),
							  ObjectIdGetDatum(relid), false, true);
}

static Node *
wrap_draws(Node *node, void *durable_oid)
{
	List *args;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, wrap_draws, durable_oid, 0);

	node = expression_tree_mutator(node, wrap_draws, durable_oid);
	if (!is_draw(node))
		return node;

	args = lappend(list_make1(node), sequence_of(node));
	return (Node *) makeFuncExpr(*(Oid *) durable_oid, exprType(node), args,
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

/*
 * The extension's durable(), or InvalidOid.  LookupFuncName() would want the user
 * to have USAGE on the schema.
 */
static Oid
durable_function(void)
{
	static const Oid argtypes[] = {ANYELEMENTOID, REGCLASSOID};
	Oid result = InvalidOid;
	HeapTuple tuple = SearchSysCache3(PROCNAMEARGSNSP,
									  CStringGetDatum("durable"),
									  PointerGetDatum(buildoidvector(argtypes, lengthof(argtypes))),
									  ObjectIdGetDatum(get_namespace_oid("remote_wal", true)));

	if (HeapTupleIsValid(tuple))
	{
		Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(tuple);

		/* Whoever owns a schema of that name must not get into others' plans. */
		if (proc->prolang == ClanguageId)
			result = proc->oid;
		ReleaseSysCache(tuple);
	}
	return result;
}

static PlannedStmt *
plan_immediate(Query *parse, const char *query_string, int cursorOptions,
			   ParamListInfo boundParams)
{
	bool was_planning = planning_immediate;
	PlannedStmt *volatile result = NULL;

	if (contains_draw((Node *) parse, NULL))
	{
		Oid durable_oid = durable_function();

		/* If not, CREATE EXTENSION will discard the plan by granting on its schema. */
		if (OidIsValid(durable_oid))
			parse = (Query *) wrap_draws((Node *) parse, &durable_oid);
	}

	planning_immediate = true;
	PG_TRY();
	{
		result = next_planner(parse, query_string, cursorOptions, boundParams);
	}
	PG_FINALLY();
	{
		planning_immediate = was_planning;
	}
	PG_END_TRY();
	return result;
}

static PlannedStmt *
redirect_planner(Query *parse, const char *query_string, int cursorOptions,
				 ParamListInfo boundParams)
{
	planner_hook_type plan = mode_is_immediate() ? plan_immediate : next_planner;

	return plan(parse, query_string, cursorOptions, boundParams);
}

/* Errs towards yes, also for a name that might be spelled with Unicode escapes. */
static bool
source_names_nextval(const char *source)
{
	const char *lower = asc_tolower(source, strlen(source));

	return strstr(lower, "nextval") != NULL || strstr(lower, "u&\"") != NULL;
}

/* Is this a SQL function with a draw in its own body? */
static bool
body_draws(Oid funcid)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(funcid));
	bool result = false;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", funcid);

	if (((Form_pg_proc) GETSTRUCT(tuple))->prolang == SQLlanguageId)
	{
		bool isnull;
		Datum body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &isnull);

		if (!isnull)
			result = contains_draw(stringToNode(TextDatumGetCString(body)), NULL);
		else
		{
			body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull);
			result = source_names_nextval(TextDatumGetCString(body));
		}
	}
	ReleaseSysCache(tuple);
	return result;
}

/*
 * The planner would inline a SQL function after we have had our look, and with
 * it any nextval() in its body.  It does not inline one that needs this hook, and
 * asks again for each function that an inlined body calls.
 *
 * Hold back no other function: indexes and even results depend on inlining.
 */
static bool
redirect_needs_fmgr_hook(Oid funcid)
{
	return (planning_immediate && body_draws(funcid)) ||
		   (prev_needs_fmgr_hook && prev_needs_fmgr_hook(funcid));
}

void
redirect_init(void)
{
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = redirect_planner;
	prev_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = redirect_needs_fmgr_hook;
}
