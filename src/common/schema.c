/*-------------------------------------------------------------------------
 *
 * schema.c
 *	  Taking over an empty schema "remote_wal" when the extension is created.
 *
 * The install script refuses a schema whose owner is not a superuser, because that owner could
 * add functions that catch calls meant for ours.  Such a schema also comes about innocently: a
 * dump restores it with an owner who has lost SUPERUSER, or the database's owner tries a
 * restore first.  If it is empty, we give it to the superuser who runs the script, and revoke
 * everybody else's right to create in it.
 *
 * A released script cannot change, so we take the schema over from the utility hook, just
 * before the script's first statement.  We do not act on CREATE EXTENSION itself, because the
 * script's statement is reached through another extension's CASCADE too, and only once the
 * server has checked the user's privileges and IF NOT EXISTS.
 *
 * Nobody may add an object while we take over.  The server locks a schema to create a table in
 * it, but not to create a function or an operator.  So while the schema's owner is not a
 * superuser, the DDL of any role that could create in it takes that lock here.  The takeover
 * waits for those transactions, and later ones wait for the takeover and find their privilege
 * gone.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "commands/extension.h"
#include "commands/schemacmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/schema.h"
#include "compat.h"

/* The name of both the extension and its schema */
#define OUR_NAME "remote_wal"

/* Return our schema and its owner if that is not a superuser, and otherwise InvalidOid. */
static Oid
untrusted_schema(Oid *owner)
{
	HeapTuple tuple = SearchSysCache1(NAMESPACENAME, CStringGetDatum(OUR_NAME));
	Oid schema;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	schema = ((Form_pg_namespace) GETSTRUCT(tuple))->oid;
	*owner = ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner;
	ReleaseSysCache(tuple);
	return superuser_arg(*owner) ? InvalidOid : schema;
}

/*
 * Does the schema hold anything but the extension that is being created?  Default privileges
 * and publications only refer to a schema, so we disregard their dependencies, which are
 * automatic ones.
 */
static bool
has_objects(Oid schema)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	bool found = false;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(NamespaceRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(schema));
	scan = systable_beginscan(catalog, DependReferenceIndexId, true, NULL, lengthof(keys), keys);
	while (!found && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		const FormData_pg_depend *dependency = (Form_pg_depend) GETSTRUCT(tuple);

		found = dependency->deptype != DEPENDENCY_AUTO &&
				!(dependency->classid == ExtensionRelationId &&
				  dependency->objid == CurrentExtensionObject);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* Return a copy of an ACL in which only the owner has CREATE, whoever granted it. */
static Acl *
without_create(const Acl *acl, Oid owner)
{
	Acl *result = aclcopy(acl);

	for (int i = 0; i < ACL_NUM(acl); i++)
	{
		AclItem item = ACL_DAT(acl)[i];

		ACLITEM_SET_PRIVS_GOPTIONS(item, ACL_CREATE, ACL_CREATE);
		if (item.ai_grantee != owner)
			result = aclupdate(result, &item, ACL_MODECHG_DEL, owner, DROP_CASCADE);
	}
	return result;
}

/* Revoke CREATE from all but the owner.  REVOKE would reach only the owner's own grants. */
static void
revoke_create(Oid schema, Oid owner)
{
	Relation catalog = table_open(NamespaceRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(NAMESPACEOID, ObjectIdGetDatum(schema));
	int column = Anum_pg_namespace_nspacl;
	Datum value;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for schema %u", schema);

	value = SysCacheGetAttr(NAMESPACEOID, tuple, column, &isnull);
	if (!isnull)
	{
		const Acl *old_acl = DatumGetAclP(value);
		Acl *new_acl = without_create(old_acl, owner);
		Oid *old_roles;
		Oid *new_roles;
		int old_count = aclmembers(old_acl, &old_roles);
		int new_count = aclmembers(new_acl, &new_roles);

		value = PointerGetDatum(new_acl);
		tuple = heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &column, &value,
										  &isnull);
		CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
		updateAclDependencies(NamespaceRelationId, schema, 0, owner, old_count, old_roles,
							  new_count, new_roles);
	}
	table_close(catalog, RowExclusiveLock);
}

/* Give our schema to the current user if it is empty and no superuser owns it. */
static void
take_over_if_empty(void)
{
	Oid owner;
	Oid schema = untrusted_schema(&owner);

	/* Look before locking too, so that an update of the extension waits for nobody. */
	if (!OidIsValid(schema) || has_objects(schema))
		return;
	LockDatabaseObject(NamespaceRelationId, schema, 0, AccessExclusiveLock);
	if (untrusted_schema(&owner) != schema || has_objects(schema))
		return;

	AlterSchemaOwner_oid(schema, GetUserId());
	CommandCounterIncrement();
	revoke_create(schema, GetUserId());
	CommandCounterIncrement();
}

/* Lock our schema if the current user could change it in a way that a takeover must see. */
static void
hold_off_takeover(void)
{
	Oid owner;
	Oid schema = untrusted_schema(&owner);

	if (OidIsValid(schema) && !superuser() &&
		(has_privs_of_role(GetUserId(), owner) ||
		 schema_aclcheck(schema, GetUserId(), ACL_CREATE) == ACLCHECK_OK))
		LockDatabaseObject(NamespaceRelationId, schema, 0, AccessShareLock);
}

/*
 * Could this statement add an object to a schema without locking the schema?
 *
 * GetCommandLogLevel() follows EXECUTE, also under EXPLAIN, into the prepared statement.  If that
 * is an EXECUTE of itself, it loops and cannot be interrupted, so we must not ask it about those
 * two.  Nothing is lost.  They create only relations themselves, and a utility statement that
 * they run passes through the hook again.
 */
static bool
may_create_unlocked(Node *statement)
{
	return !IsA(statement, ExecuteStmt) && !IsA(statement, ExplainStmt) &&
		   GetCommandLogLevel(statement) == LOGSTMT_DDL;
}

/*
 * The utility hook calls this before each statement.  Our install and update scripts begin with
 * a SET, so a SET is when we try the takeover.
 */
void
schema_before_utility(Node *statement)
{
	if (creating_extension && IsA(statement, VariableSetStmt))
	{
		if (superuser() && CurrentExtensionObject == get_extension_oid(OUR_NAME, true))
			take_over_if_empty();
	}
	else if (may_create_unlocked(statement))
		hold_off_takeover();
}
