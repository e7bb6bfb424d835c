/*-------------------------------------------------------------------------
 *
 * redirect.c
 *	  Plans for the draws that the wrapper does not see.
 *
 * An identity column draws without a function call.  Under "immediate" its default
 * is put inside remote_wal.durable() before the query is planned, and so is nextval()
 * on a platform that refuses the wrapper.  Values and permission checks stay the
 * server's own.  Only plans change; nothing stored does.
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
#include "utils/syscache.h"

#include "sequence/policy.h"
#include "sequence/redirect.h"

static planner_hook_type next_planner;
static bool redirect_nextval;

/* Has this backend made a plan that should have had durable(), without the extension? */
static bool missed;

/* The sequence of an identity default or a nextval() call, if it is known already */
static Oid
planned_sequence(const Node *draw)
{
	const Const *arg;

	if (IsA(draw, NextValueExpr))
		return ((const NextValueExpr *) draw)->seqid;
	arg = linitial(((const FuncExpr *) draw)->args);
	return IsA(arg, Const) && !arg->constisnull ? DatumGetObjectId(arg->constvalue) : InvalidOid;
}

static bool
needs_redirect(const Node *node)
{
	return (IsA(node, NextValueExpr) ||
			(redirect_nextval && IsA(node, FuncExpr) && ((const FuncExpr *) node)->funcid == F_NEXTVAL)) &&
		   policy_is_at_least(planned_sequence(node), SYNC_IMMEDIATE);
}

/* Adds a sequence's OID for each draw, or 0 if only the executor will know it. */
static bool
find_draws(Node *node, void *sequences)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_draws, sequences, 0);

	if (needs_redirect(node))
		*(List **) sequences = lappend_oid(*(List **) sequences, planned_sequence(node));
	return expression_tree_walker(node, find_draws, sequences);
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
	if (!needs_redirect(node))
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
	List *sequences = NIL;
	PlannedStmt *plan;
	Oid durable_oid;
	ListCell *cell;

	find_draws((Node *) parse, &sequences);
	if (sequences == NIL)
		return next_planner(parse, query_string, cursorOptions, boundParams);

	durable_oid = durable_function();
	if (OidIsValid(durable_oid))
		return next_planner((Query *) wrap_draws((Node *) parse, &durable_oid),
							query_string, cursorOptions, boundParams);

	/*
	 * The statement's end finds them among the plan's dependencies.  CREATE
	 * EXTENSION will discard the plan, by granting on its schema.
	 */
	missed = true;
	plan = next_planner(parse, query_string, cursorOptions, boundParams);
	foreach(cell, sequences)
	{
		if (OidIsValid(lfirst_oid(cell)))
			plan->relationOids = lappend_oid(plan->relationOids, lfirst_oid(cell));
	}
	return plan;
}

/* A rule can turn an INSERT, with its identity defaults, into a SELECT. */
static bool
may_need_redirect(const Query *parse)
{
	return redirect_nextval || parse->commandType != CMD_SELECT || parse->hasModifyingCTE ||
		   parse->querySource != QSRC_ORIGINAL;
}

static PlannedStmt *
redirect_planner(Query *parse, const char *query_string, int cursorOptions,
				 ParamListInfo boundParams)
{
	/* Asked for every query, so that a commit knows the answer. */
	bool may_apply = labels_look_up() || mode_is_immediate();
	planner_hook_type plan = may_apply && may_need_redirect(parse) ? plan_immediate : next_planner;

	return plan(parse, query_string, cursorOptions, boundParams);
}

bool
redirect_has_missed(void)
{
	return missed;
}

void
redirect_init(bool nextval_is_wrapped)
{
	redirect_nextval = !nextval_is_wrapped;
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = redirect_planner;
}
