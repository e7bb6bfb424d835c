# remote_wal.log_commands keeps no memory for each statement that a function runs.

use strict;
use warnings FATAL => 'all';

use RemoteWal qw(new_primary sql set_config);
use Test::More;

# pg_stat_statements wipes a utility statement's query id, so we compute it for each call.
my $node = new_primary('primary', conf => <<'EOF');
shared_preload_libraries = 'remote_wal, pg_stat_statements'
pg_stat_statements.track = all
EOF
my $calls = 5000;

sql($node, q{
	CREATE FUNCTION in_sql() RETURNS int LANGUAGE sql AS $$ SET LOCAL work_mem = '5MB'; SELECT 1 $$;
	CREATE FUNCTION in_plpgsql() RETURNS int LANGUAGE plpgsql
	AS $$ BEGIN SET LOCAL work_mem = '5MB'; RETURN 1; END $$;
	CREATE FUNCTION memory_used() RETURNS numeric LANGUAGE sql
	AS 'SELECT sum(used_bytes) FROM pg_backend_memory_contexts'});

for my $function (qw(in_sql in_plpgsql))
{
	my %used;

	for my $setting (qw(off on))
	{
		set_config($node, 'remote_wal.log_commands', $setting);
		$used{$setting} = sql(
			$node, "
			SELECT max(CASE WHEN $function() * n = $calls THEN memory_used() END)
			FROM generate_series(1, $calls) n");
	}
	cmp_ok(($used{on} - $used{off}) / $calls, '<', 8, "$function: a call keeps no more memory");
}

done_testing();
