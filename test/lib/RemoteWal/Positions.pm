# Reading remote_wal.sequence_positions on a publisher.

package RemoteWal::Positions;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use RemoteWal qw(sql);

our @EXPORT_OK = qw($TABLE $OPT_IN $FIXED_WINDOW rows uncovered draws);

our $TABLE = 'remote_wal.sequence_positions';
our $OPT_IN = 'CALL remote_wal.publish_sequences()';

# With this setting a row is 32 values ahead, however fast a test draws.
our $FIXED_WINDOW = "remote_wal.sequence_log_ahead = 32\n";

# The values of the committed rows under a name, in ascending order and joined by commas.  The
# name is "sequence" in the schema public, or "schema.sequence".
sub rows
{
	my ($node, $name, $database) = @_;

	return sql(
		$node, "SELECT string_agg(last_value::text, ',' ORDER BY last_value) FROM $TABLE
		WHERE schema_name || '.' || sequence_name IN ('$name', 'public.$name')", $database);
}

# The logged sequences that have handed out a value which no committed row covers
sub uncovered
{
	my ($node, $database) = @_;

	return sql(
		$node, "SELECT string_agg(s.sequencename, ',' ORDER BY s.sequencename)
		FROM pg_sequences s JOIN pg_class c
			ON c.relname = s.sequencename AND c.relnamespace = quote_ident(s.schemaname)::regnamespace
		WHERE s.last_value IS NOT NULL AND NOT s.cycle AND c.relpersistence = 'p' AND NOT EXISTS (
			SELECT FROM $TABLE p
			WHERE (p.schema_name, p.sequence_name, p.file) = (s.schemaname, c.relname, c.relfilenode)
				AND (p.last_value::numeric - s.last_value) * s.increment_by >= 0)", $database);
}

# SQL that draws from a sequence, once unless told otherwise, and gives no output
sub draws
{
	my ($sequence, $count) = @_;
	$count //= 1;
	return "SELECT FROM generate_series(1, $count) WHERE nextval('$sequence') IS NULL;";
}

1;
