/*-------------------------------------------------------------------------
 *
 * identity_plan.c
 *	  Plans for the draws that the wrapper does not see.
 *
 * Under the mode "immediate", a value must be durable before the query uses it.  Our wrapper
 * of nextval() sees to that for most draws, but an identity column draws without a function
 * call.  So our planner hook puts the column's default inside remote_wal.durable(), which
 * waits.  It does the same to calls of nextval() on a platform where the wrapper cannot be
 * installed.  Values and permission checks stay the server's own.  Only plans change; nothing
 * stored does.
 *
 * A cached plan keeps its durable() calls, or its lack of them.  So settings.c and label.c
 * reset the plan cache whenever "immediate" may have come or gone.  All state here is private
 * to the backend.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_seclabel.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "compat.h"
#include "sequence/identity_plan.h"
#include "sequence/label.h"
#include "sequence/policy.h"
#include "sequence/settings.h"

static planner_hook_type next_planner;
/* Does nextval() lack its wrapper, so that its calls need durable() too? */
static bool nextval_is_unseen;

/* Has this backend made a plan that lacks durable() because the extension was not installed? */
static bool lacked_extension;

/*
 * Return the sequence of an identity default or a nextval() call, or InvalidOid if it is
 * not known before execution.
 */
static Oid
planned_sequence(const Node *draw)
{
	const Const *arg;

	if (IsA(draw, NextValueExpr))
		return ((const NextValueExpr *) draw)->seqid;
	arg = linitial(((const FuncExpr *) draw)->args);
	return IsA(arg, Const) && !arg->constisnull ? DatumGetObjectId(arg->constvalue) : InvalidOid;
}

/* Is this a draw that no wrapper will see? */
static bool
is_unseen_draw(const Node *node)
{
	return IsA(node, NextValueExpr) || (nextval_is_unseen && IsA(node, FuncExpr) &&
										((const FuncExpr *) node)->funcid == F_NEXTVAL);
}

/* Is this an unseen draw whose value must be durable before the query uses it? */
static bool
needs_durable_call(const Node *node)
{
	return is_unseen_draw(node) && policy_is_at_least(planned_sequence(node), SYNC_IMMEDIATE);
}

typedef struct QueryDraws
{
	List *sequences; /* those that are known before execution */
	bool any_needs_durable_call;
} QueryDraws;

/* Walk a query tree and collect its unseen draws in the QueryDraws that context points to. */
static bool
find_draws(Node *node, void *context)
{
	QueryDraws *draws = context;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_draws, context, 0);

	if (is_unseen_draw(node))
	{
		if (OidIsValid(planned_sequence(node)))
			draws->sequences = lappend_oid(draws->sequences, planned_sequence(node));
		draws->any_needs_durable_call |= needs_durable_call(node);
	}
	return expression_tree_walker(node, find_draws, context);
}

/*
 * Return an expression for the second argument of durable(), which names the draw's
 * sequence.  If the argument of nextval() is not safe to evaluate twice, the result is the
 * constant 0, which stands for all sequences.
 */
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
	return (Node *) makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(relid),
							  false, true);
}

/* Return a copy of a query tree, with durable() around each draw that needs it. */
static Node *
add_durable_calls(Node *node, void *durable_oid)
{
	List *args;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, add_durable_calls, durable_oid, 0);

	node = expression_tree_mutator(node, add_durable_calls, durable_oid);
	if (!needs_durable_call(node))
		return node;

	args = lappend(list_make1(node), sequence_of(node));
	return (Node *) makeFuncExpr(*(Oid *) durable_oid, exprType(node), args, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/*
 * Return the OID of the extension's durable(), or InvalidOid if this database lacks it.
 * LookupFuncName() will not do, since it wants the user to have USAGE on the schema.
 */
static Oid
durable_function(void)
{
	static const Oid argtypes[] = {ANYELEMENTOID, REGCLASSOID};
	Oid result = InvalidOid;
	HeapTuple tuple = SearchSysCache3(PROCNAMEARGSNSP, CStringGetDatum("durable"),
									  PointerGetDatum(buildoidvector(argtypes, lengthof(argtypes))),
									  ObjectIdGetDatum(get_namespace_oid("remote_wal", true)));

	if (HeapTupleIsValid(tuple))
	{
		Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(tuple);

		/*
		 * Any user might own a schema named remote_wal, and must not get a function into other
		 * users' plans.  Only a superuser can create a function in C.
		 */
		if (proc->prolang == ClanguageId)
			result = proc->oid;
		ReleaseSysCache(tuple);
	}
	return result;
}

/*
 * Plan a query, with durable() around the draws that need it.
 *
 * A plan lacks a durable() that it needs if the database does not have the extension, or if a
 * sequence is labelled "immediate" while the plan runs.  sync_after_writing_statement() then waits
 * at the end of the statement instead.  To tell it which sequences to wait for, we add them to the
 * plan's relationOids.  We add pg_seclabel too, as a sign that they are there.
 *
 * Such a plan does not outlive CREATE EXTENSION.  The script grants privileges on its schema,
 * and any change to a schema discards all cached plans.
 */
static PlannedStmt *
plan_with_draws(PLANNER_PARAMS)
{
	QueryDraws draws = {0};
	PlannedStmt *plan;

	find_draws((Node *) parse, &draws);
	if (draws.any_needs_durable_call)
	{
		Oid durable_oid = durable_function();

		if (OidIsValid(durable_oid))
			parse = (Query *) add_durable_calls((Node *) parse, &durable_oid);
		else
			lacked_extension = true;
	}

	plan = next_planner(PLANNER_ARGS);
	plan->relationOids =
		lappend_oid(list_concat(plan->relationOids, draws.sequences), SecLabelRelationId);
	return plan;
}

/* Did plan_with_draws() make this plan, and add its sequences to its dependencies? */
bool
identity_plan_lists_sequences(const PlannedStmt *plan)
{
	return list_member_oid(plan->relationOids, SecLabelRelationId);
}

/*
 * Is the query worth searching for unseen draws?  A plain SELECT fills no identity column,
 * but a rule can turn an INSERT, with its identity defaults, into a SELECT.
 */
static bool
may_have_unseen_draws(const Query *parse)
{
	return nextval_is_unseen || parse->commandType != CMD_SELECT || parse->hasModifyingCTE ||
		   parse->querySource != QSRC_ORIGINAL;
}

/* This is our planner hook.  It leaves a query alone unless "immediate" could apply to it. */
static PlannedStmt *
identity_planner(PLANNER_PARAMS)
{
	/*
	 * Until we have looked, labels_may_exist() is true, and each commit must go through the
	 * backend's locks.  So look for every query, which costs nothing once the answer is known.
	 */
	labels_try_look_up();

	if ((labels_may_exist() || setting_is_immediate()) && may_have_unseen_draws(parse))
		return plan_with_draws(PLANNER_ARGS);
	return next_planner(PLANNER_ARGS);
}

/* Has this backend ever made a plan that needed durable() while the extension was missing? */
bool
identity_plan_lacked_extension(void)
{
	return lacked_extension;
}

/* Install the planner hook.  The argument says whether nextval() has its wrapper. */
void
identity_plan_init(bool nextval_is_wrapped)
{
	nextval_is_unseen = !nextval_is_wrapped;
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = identity_planner;
}
